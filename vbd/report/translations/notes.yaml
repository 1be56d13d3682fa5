# Notes of jobs, which are stored in English. English: [Portuguese, Italian, Spanish, French]
# A note is translated by the first template that it matches. The text of each template must occur in the source.

# Drone scans and comparisons
no zone overlaps the ground that was flown:
  - nenhuma zona coincide com a área sobrevoada
  - nessuna zona ricade nell'area sorvolata
  - ninguna zona coincide con el área sobrevolada
  - aucune zone ne recoupe la surface survolée
"{name} has no georeference, so its sites have only x and y, in pixels":
  - "{name} não tem georreferência, então seus locais têm apenas x e y, em pixels"
  - "{name} non è georeferenziato, quindi i suoi siti hanno solo x e y, in pixel"
  - "{name} no está georreferenciado, así que sus sitios solo tienen x e y, en píxeles"
  - "{name} n'est pas géoréférencé : ses sites n'ont que x et y, en pixels"
"{name} has no flight log, so its sites have no position and a return pass repeats them":
  - "{name} não tem registro de voo, então seus locais não têm posição e uma segunda passagem os repete"
  - "{name} non ha un registro di volo, quindi i suoi siti non hanno posizione e un secondo passaggio li ripete"
  - "{name} no tiene registro de vuelo, así que sus sitios no tienen posición y una segunda pasada los repite"
  - "{name} n'a pas de journal de vol : ses sites n'ont pas de position, et un second passage les répète"
"{name} has {count} examined frames with no position, being on the ground, near the horizon or without a GPS fix":
  - "{name} tem {count} quadros examinados sem posição, por estarem no solo, perto do horizonte ou sem sinal de GPS"
  - "{name} ha {count} fotogrammi esaminati senza posizione, perché a terra, vicini all'orizzonte o senza segnale GPS"
  - "{name} tiene {count} fotogramas examinados sin posición, por estar en tierra, cerca del horizonte o sin señal GPS"
  - "{name} a {count} images examinées sans position, car prises au sol, près de l'horizon ou sans signal GPS"
"{name} has {count} photos whose recorded yaw was wrong, and was corrected":
  - "{name} tem {count} fotos cuja orientação registrada estava errada e foi corrigida"
  - "{name} ha {count} foto il cui orientamento registrato era errato ed è stato corretto"
  - "{name} tiene {count} fotos cuya orientación registrada era errónea y se corrigió"
  - "{name} a {count} photos dont le cap enregistré était faux et a été corrigé"
"{name} has {count} photos with no yaw and no overlap to find it by, so their positions are imprecise":
  - "{name} tem {count} fotos sem orientação nem sobreposição para deduzi-la, então suas posições são imprecisas"
  - "{name} ha {count} foto senza orientamento né sovrapposizione da cui ricavarlo, quindi le loro posizioni sono imprecise"
  - "{name} tiene {count} fotos sin orientación ni solape para deducirla, así que sus posiciones son imprecisas"
  - "{name} a {count} photos sans cap ni recouvrement pour le déduire : leurs positions sont imprécises"
"{name} has {count} photos with no recorded pitch, taken to look straight down; if they do not, give --pitch":
  - "{name} tem {count} fotos sem inclinação registrada, consideradas verticais; se não forem, informe --pitch"
  - "{name} ha {count} foto senza inclinazione registrata, considerate verticali; se non lo sono, indica --pitch"
  - "{name} tiene {count} fotos sin inclinación registrada, tomadas por verticales; si no lo son, indique --pitch"
  - "{name} a {count} photos sans inclinaison enregistrée, supposées verticales ; sinon, indiquez --pitch"
"{name} was taken to have the scale of the training images":
  - supôs-se que {name} tem a escala das imagens de treino
  - si è assunto che {name} abbia la scala delle immagini di addestramento
  - se supuso que {name} tiene la escala de las imágenes de entrenamiento
  - "{name} est supposé à l'échelle des images d'entraînement"
"{name} was taken to be flown as high as the training videos; if it was not, give --gsd":
  - supôs-se que {name} foi filmado à altura dos vídeos de treino; se não foi, informe --gsd
  - si è assunto che {name} sia ripreso alla quota dei video di addestramento; altrimenti indica --gsd
  - se supuso que {name} se grabó a la altura de los vídeos de entrenamiento; si no, indique --gsd
  - "{name} est supposé filmé à la hauteur des vidéos d'entraînement ; sinon, indiquez --gsd"
"ignored {count} multispectral band files, such as {name}":
  - "{count} arquivos de bandas multiespectrais foram ignorados, como {name}"
  - ignorati {count} file di bande multispettrali, come {name}
  - se ignoraron {count} archivos de bandas multiespectrales, como {name}
  - "{count} fichiers de bandes multispectrales ont été ignorés, dont {name}"
"ignored {count} images with no position, such as {name}":
  - "{count} imagens sem posição foram ignoradas, como {name}"
  - ignorate {count} immagini senza posizione, come {name}
  - se ignoraron {count} imágenes sin posición, como {name}
  - "{count} images sans position ont été ignorées, dont {name}"
"the model's thresholds were tuned with --recipe {recipe} --overlap {overlap}, and may not suit this scan":
  - os limiares do modelo foram ajustados com --recipe {recipe} --overlap {overlap} e podem não servir para esta análise
  - le soglie del modello sono state ottimizzate con --recipe {recipe} --overlap {overlap} e potrebbero non essere adatte a questa analisi
  - los umbrales del modelo se ajustaron con --recipe {recipe} --overlap {overlap} y quizá no sirvan para este análisis
  - les seuils du modèle ont été ajustés avec --recipe {recipe} --overlap {overlap} et peuvent ne pas convenir à cette analyse
"{count} outcomes belong to sites that were not found again, or whose match is ambiguous (ID {ids}); they are at the end of {list_name}":
  - "{count} resultados são de locais não reencontrados ou de correspondência ambígua (ID {ids}); ficam no fim de: {list_name}"
  - "{count} esiti riguardano siti non ritrovati o di corrispondenza ambigua (ID {ids}); sono in fondo a: {list_name}"
  - "{count} resultados son de sitios no reencontrados o de correspondencia ambigua (ID {ids}); están al final de: {list_name}"
  - "{count} résultats concernent des sites non retrouvés ou d'appariement ambigu (ID {ids}) ; ils sont à la fin de : {list_name}"
the visit list: [lista de visitas, elenco delle visite, lista de visitas, liste des visites]
"{count} sites have no position to compare them by, and are unconfirmed":
  - "{count} locais não têm posição para comparar e ficam como não confirmados"
  - "{count} siti non hanno una posizione da confrontare e restano non confermati"
  - "{count} sitios no tienen posición para compararlos y quedan sin confirmar"
  - "{count} sites n'ont pas de position à comparer et restent non confirmés"
"{name} has no record of the ground seen, so no site is new; run its job again":
  - "{name} não tem registro da área observada, então nenhum local é novo; execute-o novamente"
  - "{name} non registra l'area osservata, quindi nessun sito è nuovo; eseguilo di nuovo"
  - "{name} no registra el área observada, así que ningún sitio es nuevo; ejecútelo de nuevo"
  - "{name} n'a pas de trace du terrain observé : aucun site n'est nouveau ; relancez-le"
"the later survey covers none of the earlier sites; are they of the same area?":
  - o levantamento posterior não cobre nenhum dos locais anteriores; são da mesma área?
  - il rilievo successivo non copre nessuno dei siti precedenti; sono della stessa area?
  - el levantamiento posterior no cubre ninguno de los sitios anteriores; ¿son de la misma área?
  - le second relevé ne couvre aucun des sites précédents ; s'agit-il de la même zone ?
"the lists disagree on {count} sites; {name} has each value and the one kept":
  - as listas divergem em {count} locais; {name} traz cada valor e o que foi mantido
  - gli elenchi discordano su {count} siti; {name} riporta ogni valore e quello mantenuto
  - las listas discrepan en {count} sitios; {name} recoge cada valor y el que se conservó
  - les listes divergent sur {count} sites ; {name} donne chaque valeur et celle retenue
"{count} sites have no parcel within their error radius, and are stops of their own":
  - "{count} locais não têm lote dentro do raio de erro e são paradas à parte"
  - "{count} siti non hanno particelle entro il raggio di errore e sono tappe a sé"
  - "{count} sitios no tienen parcela dentro de su radio de error y son paradas aparte"
  - "{count} sites n'ont aucune parcelle dans leur rayon d'erreur et forment des arrêts à part"
"--risk has no value at {count} sites, which are ranked as of median risk":
  - "--risk não tem valor em {count} locais, classificados com o risco mediano"
  - "--risk non ha valori in {count} siti, classificati con il rischio mediano"
  - "--risk no tiene valor en {count} sitios, clasificados con el riesgo mediano"
  - "--risk n'a pas de valeur sur {count} sites, classés au risque médian"
"lists of over {count} sites hold no photos; those of --teams are shorter":
  - listas com mais de {count} locais não trazem fotos; as de --teams são mais curtas
  - gli elenchi con più di {count} siti non contengono foto; quelli di --teams sono più brevi
  - las listas de más de {count} sitios no llevan fotos; las de --teams son más cortas
  - les listes de plus de {count} sites n'ont pas de photos ; celles de --teams sont plus courtes
"the teams now have {min} to {max} sites; add --teams {count} to divide them again":
  - as equipes têm agora de {min} a {max} locais; use --teams {count} para redistribuí-los
  - le squadre hanno ora da {min} a {max} siti; aggiungi --teams {count} per ridistribuirli
  - los equipos tienen ahora de {min} a {max} sitios; añada --teams {count} para repartirlos de nuevo
  - les équipes ont maintenant de {min} à {max} sites ; ajoutez --teams {count} pour les répartir à nouveau
"--review-video needs a video":
  - "--review-video precisa de um vídeo"
  - "--review-video richiede un video"
  - "--review-video necesita un vídeo"
  - "--review-video nécessite une vidéo"
"the starter model knows only the water tanks and pools of one Brazilian city, at {size} cm a pixel, and has never seen tires, buckets, bottles or puddles; review its sites, and improve it with `vbd drone finetune`":
  - o modelo inicial conhece apenas as caixas d'água e piscinas de uma cidade brasileira, a {size} cm por pixel, e nunca viu pneus, baldes, garrafas ou poças; revise seus locais e melhore-o com `vbd drone finetune`
  - il modello iniziale conosce solo i serbatoi e le piscine di una città brasiliana, a {size} cm per pixel, e non ha mai visto pneumatici, secchi, bottiglie o pozzanghere; rivedi i suoi siti e miglioralo con `vbd drone finetune`
  - el modelo inicial solo conoce los tanques de agua y las piscinas de una ciudad brasileña, a {size} cm por píxel, y nunca ha visto neumáticos, cubetas, botellas ni charcos; revise sus sitios y mejórelo con `vbd drone finetune`
  - le modèle de départ ne connaît que les réservoirs et les piscines d'une ville brésilienne, à {size} cm par pixel, et n'a jamais vu de pneus, de seaux, de bouteilles ni de flaques ; vérifiez ses sites, et améliorez-le avec `vbd drone finetune`

# Reasons for skipping an input
does not exist: [não existe, non esiste, no existe, n'existe pas]
"is truncated; only its first {count} frames were used":
  - está truncado; só os primeiros {count} quadros foram usados
  - è troncato; sono stati usati solo i primi {count} fotogrammi
  - está truncado; solo se usaron sus primeros {count} fotogramas
  - est tronqué ; seules ses {count} premières images ont été utilisées
"has no logged height, so its scale was guessed; give --gsd METRES":
  - não tem altura registrada, então sua escala foi estimada; informe --gsd METROS
  - non ha una quota registrata, quindi la scala è stata stimata; indica --gsd METRI
  - no tiene altura registrada, así que su escala se estimó; indique --gsd METROS
  - "n'a pas de hauteur enregistrée : son échelle a été estimée ; indiquez --gsd MÈTRES"
"faces the horizon, so its sites have no position; if it looks down, give --pitch -90":
  - aponta para o horizonte, então seus locais não têm posição; se aponta para baixo, informe --pitch -90
  - è rivolto all'orizzonte, quindi i suoi siti non hanno posizione; se guarda in basso, indica --pitch -90
  - apunta al horizonte, así que sus sitios no tienen posición; si mira hacia abajo, indique --pitch -90
  - "vise l'horizon : ses sites n'ont pas de position ; s'il vise le sol, indiquez --pitch -90"
"has {count} examined frames over {seconds} s from a GPS fix, whose sites have no position; check that its flight log is complete":
  - tem {count} quadros examinados a mais de {seconds} s de um ponto de GPS, cujos locais não têm posição; verifique se o registro de voo está completo
  - ha {count} fotogrammi esaminati a oltre {seconds} s da un punto GPS, i cui siti non hanno posizione; verifica che il registro di volo sia completo
  - tiene {count} fotogramas examinados a más de {seconds} s de un punto GPS, cuyos sitios no tienen posición; compruebe que el registro de vuelo esté completo
  - a {count} images examinées à plus de {seconds} s d'un point GPS, dont les sites n'ont pas de position ; vérifiez que le journal de vol est complet
"has no GPS position, unlike the photos beside it, so its sites have only x and y; geotag it":
  - não tem posição de GPS, ao contrário das fotos vizinhas, então seus locais têm apenas x e y; georreferencie-a
  - non ha una posizione GPS, a differenza delle foto vicine, quindi i suoi siti hanno solo x e y; geolocalizzala
  - no tiene posición GPS, a diferencia de las fotos vecinas, así que sus sitios solo tienen x e y; geoetiquétela
  - "n'a pas de position GPS, contrairement aux photos voisines : ses sites n'ont que x et y ; géolocalisez-la"
"has no GPS position, so it was not searched; geotag it, or scan it separately with --gsd METRES":
  - não tem posição de GPS, então não foi examinada; georreferencie-a ou analise-a à parte com --gsd METROS
  - non ha una posizione GPS, quindi non è stata esaminata; geolocalizzala o analizzala a parte con --gsd METRI
  - no tiene posición GPS, así que no se examinó; geoetiquétela o analícela aparte con --gsd METROS
  - n'a pas de position GPS et n'a pas été examinée ; géolocalisez-la, ou analysez-la à part avec --gsd MÈTRES
"its GPS fix is too far from those of the photos taken before and after it, so it was not searched; correct the fix or remove the photo":
  - seu ponto de GPS está longe demais dos das fotos anterior e seguinte, então não foi examinada; corrija o ponto ou remova a foto
  - il suo punto GPS è troppo lontano da quelli delle foto precedente e successiva, quindi non è stata esaminata; correggi il punto o rimuovi la foto
  - su punto GPS está demasiado lejos de los de las fotos anterior y siguiente, así que no se examinó; corrija el punto o quite la foto
  - "son point GPS est trop loin de ceux des photos précédente et suivante : elle n'a pas été examinée ; corrigez le point ou retirez la photo"

# Drone trainings
"nothing was held out, so this model has no score":
  - nada foi reservado para validação, então este modelo não tem avaliação
  - nessun dato è stato tenuto da parte, quindi questo modello non ha un punteggio
  - no se reservó ningún dato, así que este modelo no tiene evaluación
  - "aucune donnée n'a été réservée : ce modèle n'a pas de score"
"no held-out data has a {name} to tune on, so its scans use τ {tau} and μ {mu}":
  - os dados reservados não têm {name} para o ajuste, então as análises usam τ {tau} e μ {mu}
  - i dati tenuti da parte non contengono {name} per l'ottimizzazione, quindi le analisi usano τ {tau} e μ {mu}
  - los datos reservados no tienen {name} para el ajuste, así que los análisis usan τ {tau} y μ {mu}
  - "les données réservées ne contiennent pas de {name} pour l'ajustement : les analyses utilisent τ {tau} et μ {mu}"
"no threshold gives {name} a {level} recall of {recall}; the best is {best}":
  - nenhum limiar dá a {name} sensibilidade de {recall} no nível {level}; a melhor é {best}
  - nessuna soglia dà a {name} una sensibilità di {recall} al livello {level}; la migliore è {best}
  - ningún umbral da a {name} una sensibilidad de {recall} en el nivel {level}; la mejor es {best}
  - aucun seuil ne donne à {name} un rappel de {recall} au niveau {level} ; le meilleur est {best}
"the test video {test} overlaps the training video {training}, so the test scores are optimistically biased; MLflow has them under {prefix}":
  - o vídeo de teste {test} se sobrepõe ao de treino {training}, então os resultados de teste são otimistas; no MLflow, ficam em {prefix}
  - il video di test {test} si sovrappone a quello di addestramento {training}, quindi i risultati di test sono ottimistici; in MLflow sono sotto {prefix}
  - el vídeo de prueba {test} se solapa con el de entrenamiento {training}, así que los resultados de prueba son optimistas; en MLflow están bajo {prefix}
  - "la vidéo de test {test} recoupe la vidéo d'entraînement {training} : les scores de test sont optimistes ; MLflow les range sous {prefix}"
"videos without a flight log ({names}) were assumed to overlap no other video; if they do, the held-out scores are optimistically biased":
  - supôs-se que os vídeos sem registro de voo ({names}) não se sobrepõem a outros; caso contrário, os resultados da validação são otimistas
  - si è assunto che i video senza registro di volo ({names}) non si sovrappongano ad altri; altrimenti i risultati della validazione sono ottimistici
  - se supuso que los vídeos sin registro de vuelo ({names}) no se solapan con otros; si lo hacen, los resultados de la validación son optimistas
  - les vidéos sans journal de vol ({names}) sont supposées n'en recouper aucune autre ; sinon, les scores de validation sont optimistes
"cross-validation needs {data} with labelled objects at two or more separate places, so there was none, and τ and μ are not tuned":
  - a validação cruzada precisa de objetos anotados em dois ou mais lugares distintos ({data}), então não foi feita, e τ e μ não foram ajustados
  - la validazione incrociata richiede oggetti annotati in almeno due luoghi distinti ({data}), quindi non è stata eseguita, e τ e μ non sono ottimizzati
  - la validación cruzada necesita objetos anotados en dos o más lugares distintos ({data}), así que no se hizo, y τ y μ no se ajustaron
  - "la validation croisée exige des objets annotés en au moins deux lieux distincts ({data}) : elle n'a pas eu lieu, et τ et μ ne sont pas ajustés"
"{count} shapes with no area or no class were dropped":
  - "{count} formas sem área ou sem classe foram descartadas"
  - "{count} forme senza area o senza classe sono state scartate"
  - se descartaron {count} formas sin área o sin clase
  - "{count} formes sans surface ou sans classe ont été écartées"
"{count} objects lie outside the checked area of their set, and were not used in it":
  - "{count} objetos estão fora da área verificada do seu conjunto e não foram usados nele"
  - "{count} oggetti sono fuori dall'area verificata del loro insieme e non vi sono stati usati"
  - "{count} objetos están fuera del área revisada de su conjunto y no se usaron en él"
  - "{count} objets sont hors de la zone vérifiée de leur jeu et n'y ont pas été utilisés"
"{count} orthophoto(s), such as {name}, have no checked area, so all their unlabelled ground counts as background; if only a part was labelled, outline it in a layer named `checked`":
  - "{count} ortofoto(s), como {name}, não têm área verificada, então todo o terreno não anotado conta como fundo; se só uma parte foi anotada, delimite-a em uma camada chamada `checked`"
  - "{count} ortofoto, come {name}, non hanno un'area verificata, quindi tutto il terreno non annotato conta come sfondo; se ne è annotata solo una parte, delimitala in un livello chiamato `checked`"
  - "{count} ortofoto(s), como {name}, no tienen área revisada, así que todo el terreno sin anotar cuenta como fondo; si solo se anotó una parte, delimítela en una capa llamada `checked`"
  - "{count} orthophoto(s), dont {name}, n'ont pas de zone vérifiée : tout le terrain non annoté compte comme arrière-plan ; si seule une partie est annotée, délimitez-la dans une couche nommée `checked`"
"every {name} has the same `{attribute}` in the labels, so it was not learnt":
  - todo {name} tem o mesmo `{attribute}` nas anotações, então isso não foi aprendido
  - ogni {name} ha lo stesso `{attribute}` nelle annotazioni, quindi non è stato appreso
  - todo {name} tiene el mismo `{attribute}` en las anotaciones, así que no se aprendió
  - "chaque {name} a le même `{attribute}` dans les annotations : il n'a pas été appris"
"some errors have no picture: {reason}":
  - "alguns erros não têm imagem: {reason}"
  - "alcuni errori non hanno immagine: {reason}"
  - "algunos errores no tienen imagen: {reason}"
  - "certaines erreurs n'ont pas d'image : {reason}"

# Risk maps
no scene shows any of the area:
  - nenhuma cena mostra a área
  - nessuna scena mostra l'area
  - ninguna escena muestra el área
  - aucune scène ne montre la zone
"{fraction} of the area was seen within {days} days, and --min-seen is {limit}":
  - "{fraction} da área foi observada nos últimos {days} dias, e --min-seen é {limit}"
  - è stato osservato il {fraction} dell'area negli ultimi {days} giorni, e --min-seen è {limit}
  - se observó el {fraction} del área en los últimos {days} días, y --min-seen es {limit}
  - "{fraction} de la zone a été observée depuis {days} jours, et --min-seen vaut {limit}"
"{fraction} of its imagery could be read, and --min-readable is {limit}":
  - foi possível ler {fraction} das imagens, e --min-readable é {limit}
  - è stato possibile leggere il {fraction} delle immagini, e --min-readable è {limit}
  - se pudo leer el {fraction} de las imágenes, y --min-readable es {limit}
  - "{fraction} des images ont pu être lues, et --min-readable vaut {limit}"
"its model has no skill, and the published map's model has; give --out another directory":
  - seu modelo não tem poder preditivo, e o do mapa publicado tem; informe outra pasta em --out
  - il suo modello non ha capacità predittiva, mentre quello della mappa pubblicata sì; indica un'altra cartella in --out
  - su modelo no tiene capacidad predictiva, y el del mapa publicado sí; indique otra carpeta en --out
  - son modèle n'a pas de pouvoir prédictif, contrairement à celui de la carte publiée ; indiquez un autre dossier à --out
"the published map of that date {difference}; delete {date}/ to replace it":
  - o mapa publicado dessa data {difference}; apague {date}/ para substituí-lo
  - la mappa pubblicata per quella data {difference}; elimina {date}/ per sostituirla
  - el mapa publicado de esa fecha {difference}; borre {date}/ para sustituirlo
  - la carte publiée pour cette date {difference} ; supprimez {date}/ pour la remplacer
is of another --area: [é de outra --area, riguarda un'altra --area, es de otra --area, porte sur une autre --area]
"had {published} of its imagery readable, not {new}":
  - tinha {published} das imagens legíveis, e não {new}
  - aveva il {published} delle immagini leggibili, non il {new}
  - tenía legible el {published} de sus imágenes, no el {new}
  - avait {published} d'images lisibles, et non {new}
"shows {published} cells, not {new}":
  - mostra {published} células, e não {new}
  - mostra {published} celle, non {new}
  - muestra {published} celdas, no {new}
  - montre {published} cellules, et non {new}
"no change is given: the map of {date} is of another model or area":
  - "a mudança não é informada: o mapa de {date} é de outro modelo ou área"
  - "la variazione non è indicata: la mappa del {date} è di un altro modello o di un'altra area"
  - "no se indica el cambio: el mapa del {date} es de otro modelo u otra área"
  - "l'évolution n'est pas donnée : la carte du {date} vient d'un autre modèle ou d'une autre zone"
"most of this land, or this season, is unlike the training data; the model extrapolates there":
  - a maior parte desta área, ou esta estação, difere dos dados de treino; o modelo extrapola ali
  - gran parte di quest'area, o questa stagione, è diversa dai dati di addestramento; lì il modello estrapola
  - la mayor parte de esta área, o esta estación, difiere de los datos de entrenamiento; allí el modelo extrapola
  - l'essentiel de ce territoire, ou cette saison, diffère des données d'entraînement ; le modèle y extrapole
"{fraction} of the map has no clear view, and is estimated without imagery":
  - "{fraction} do mapa não tem imagem nítida e é estimado sem imagens"
  - il {fraction} della mappa non ha una vista limpida ed è stimato senza immagini
  - el {fraction} del mapa no tiene una vista despejada y se estima sin imágenes
  - "{fraction} de la carte n'a pas de vue dégagée et est estimée sans images"
"{count} predictions are omitted, since the covariate {name} has no value for them":
  - "{count} previsões foram omitidas, pois a covariável {name} não tem valor para elas"
  - "{count} previsioni sono omesse, perché la covariata {name} non ha valori per esse"
  - se omiten {count} predicciones, porque la covariable {name} no tiene valor para ellas
  - "{count} prédictions sont omises, car la covariable {name} n'a pas de valeur pour elles"
"{count} products have no SCL or cloud mask; only bright cloud is masked in them, and snow with it":
  - "{count} produtos não têm SCL nem máscara de nuvens; neles só as nuvens claras são mascaradas, junto com a neve"
  - "{count} prodotti non hanno SCL né maschera delle nubi; vi sono mascherate solo le nubi chiare, insieme alla neve"
  - "{count} productos no tienen SCL ni máscara de nubes; en ellos solo se enmascaran las nubes claras, junto con la nieve"
  - "{count} produits n'ont ni SCL ni masque de nuages ; seuls les nuages clairs y sont masqués, avec la neige"
"resumed the scan of {date}, with the model that it began with":
  - a análise de {date} foi retomada, com o modelo com que começou
  - ripresa l'analisi del {date}, con il modello con cui era iniziata
  - se reanudó el análisis del {date}, con el modelo con el que empezó
  - l'analyse du {date} a repris, avec le modèle de départ
"the model has no skill ({score}), so its probabilities are no better than chance":
  - o modelo não tem poder preditivo ({score}), então suas probabilidades não superam o acaso
  - il modello non ha capacità predittiva ({score}), quindi le sue probabilità non sono migliori del caso
  - el modelo no tiene capacidad predictiva ({score}), así que sus probabilidades no superan al azar
  - "le modèle n'a pas de pouvoir prédictif ({score}) : ses probabilités ne valent pas mieux que le hasard"
"the model's skill was measured with --folds paper, on farms that it trained on":
  - o poder preditivo foi medido com --folds paper, em fazendas usadas no treino
  - la capacità predittiva è stata misurata con --folds paper, su aziende usate per l'addestramento
  - la capacidad predictiva se midió con --folds paper, en granjas usadas en el entrenamiento
  - le pouvoir prédictif a été mesuré avec --folds paper, sur des fermes utilisées à l'entraînement

# Satellite trainings
"the model has no skill: {score}; the lower bound must exceed 0.5":
  - "o modelo não tem poder preditivo: {score}; o limite inferior deve superar 0,5"
  - "il modello non ha capacità predittiva: {score}; il limite inferiore deve superare 0,5"
  - "el modelo no tiene capacidad predictiva: {score}; el límite inferior debe superar 0,5"
  - "le modèle n'a pas de pouvoir prédictif : {score} ; la borne inférieure doit dépasser 0,5"
"held-out ROC AUC {score}, 95% interval {lower} to {upper}":
  - ROC AUC na validação de {score}, intervalo de 95% de {lower} a {upper}
  - ROC AUC in validazione {score}, intervallo al 95% da {lower} a {upper}
  - ROC AUC de validación {score}, intervalo del 95% de {lower} a {upper}
  - ROC AUC en validation de {score}, intervalle à 95 % de {lower} à {upper}
"the folds hold out {count} blocks of {size} km; the distance from a held-out site to the nearest training site is at least {min} km, with a median of {median} km":
  - as partições reservam {count} blocos de {size} km; a distância de um local reservado ao local de treino mais próximo é de pelo menos {min} km, com mediana de {median} km
  - le partizioni tengono da parte {count} blocchi di {size} km; la distanza tra un sito escluso e il sito di addestramento più vicino è di almeno {min} km, con mediana di {median} km
  - las particiones reservan {count} bloques de {size} km; la distancia de un sitio reservado al sitio de entrenamiento más cercano es de al menos {min} km, con mediana de {median} km
  - les plis réservent {count} blocs de {size} km ; la distance d'un site réservé au site d'entraînement le plus proche est d'au moins {min} km, avec une médiane de {median} km
"--folds paper puts a farm in both training and test, so these scores are optimistically biased":
  - "--folds paper põe a mesma fazenda no treino e no teste, então estes resultados são otimistas"
  - "--folds paper mette la stessa azienda in addestramento e in test, quindi questi risultati sono ottimistici"
  - "--folds paper pone la misma granja en entrenamiento y en prueba, así que estos resultados son optimistas"
  - "--folds paper place une même ferme à l'entraînement et au test : ces scores sont optimistes"
"the fold column puts a site in both training and test, so the scores overstate skill elsewhere":
  - a coluna de partições põe o mesmo local no treino e no teste, então os resultados exageram o desempenho em outros lugares
  - la colonna delle partizioni mette lo stesso sito in addestramento e in test, quindi i risultati sovrastimano la capacità altrove
  - la columna de particiones pone el mismo sitio en entrenamiento y en prueba, así que los resultados exageran la capacidad en otros lugares
  - "la colonne des plis place un même site à l'entraînement et au test : les scores surestiment le pouvoir prédictif ailleurs"
"the data can be split into only {count} folds":
  - os dados só podem ser divididos em {count} partições
  - i dati si possono dividere solo in {count} partizioni
  - los datos solo pueden dividirse en {count} particiones
  - les données ne peuvent être divisées qu'en {count} plis
"{count} folds hold only one class, so they have no AUPRC or ROC AUC of their own":
  - "{count} partições têm uma só classe, então não têm AUPRC nem ROC AUC próprias"
  - "{count} partizioni contengono una sola classe, quindi non hanno AUPRC né ROC AUC proprie"
  - "{count} particiones tienen una sola clase, así que no tienen AUPRC ni ROC AUC propios"
  - "{count} plis ne contiennent qu'une classe et n'ont donc ni AUPRC ni ROC AUC propres"
"{count} of {total} catches have no value of the covariate {name}":
  - "{count} de {total} capturas não têm valor da covariável {name}"
  - "{count} catture su {total} non hanno un valore della covariata {name}"
  - "{count} de {total} capturas no tienen valor de la covariable {name}"
  - "{count} captures sur {total} n'ont pas de valeur pour la covariable {name}"
absences are visits that caught only other species; traps that caught nothing are unknown:
  - as ausências são visitas que só capturaram outras espécies; as armadilhas sem captura são desconhecidas
  - le assenze sono visite in cui sono state catturate solo altre specie; le trappole vuote non sono note
  - las ausencias son visitas que solo capturaron otras especies; se desconocen las trampas sin capturas
  - les absences sont des visites n'ayant capturé que d'autres espèces ; les pièges restés vides sont inconnus

# A skipped input. This matches many notes, so it comes last.
"{input}: {reason}": ["{input}: {reason}", "{input}: {reason}", "{input}: {reason}", "{input} : {reason}"]
