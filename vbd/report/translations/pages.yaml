# English: [Portuguese, Italian, Spanish, French]

# Every page
Map: [Mapa, Mappa, Mapa, Carte]
Zoom in: [Aproximar, Ingrandisci, Acercar, Zoom avant]
Zoom out: [Afastar, Riduci, Alejar, Zoom arrière]
Show everything: [Mostrar tudo, Mostra tutto, Mostrar todo, Tout afficher]
Search: [Buscar, Cerca, Buscar, Rechercher]
all: [tudo, tutto, todo, tout]
Close: [Fechar, Chiudi, Cerrar, Fermer]
Notes: [Observações, Note, Notas, Remarques]
The others are in summary.json.: [As demais estão em summary.json., Le altre sono in summary.json., Las demás están en summary.json., Les autres figurent dans summary.json.]
"Base map from {host}, which will learn where you look":
  - Mapa de fundo de {host}, que saberá qual área você consulta
  - Mappa di base da {host}, che saprà quale area stai guardando
  - Mapa base de {host}, que sabrá qué área consulta
  - Fond de carte de {host}, qui saura quelle zone vous consultez
"Model: {model}": ["Modelo: {model}", "Modello: {model}", "Modelo: {model}", "Modèle : {model}"]
Zone: [Zona, Zona, Zona, Zone]
Zones: [Zonas, Zone, Zonas, Zones]
Position: [Posição, Posizione, Posición, Position]
Date: [Data, Data, Fecha, Date]

# Sites and visits
Possible breeding sites: [Possíveis criadouros, Possibili focolai larvali, Posibles criaderos, Gîtes larvaires potentiels]
Changes between two surveys: [Mudanças entre dois levantamentos, Cambiamenti tra due rilievi, Cambios entre dos levantamientos, Changements entre deux relevés]
Sites: [Locais, Siti, Sitios, Sites]
Visits: [Visitas, Visite, Visitas, Visites]
Hectares: [Hectares, Ettari, Hectáreas, Hectares]
Hectares flown: [Hectares sobrevoados, Ettari sorvolati, Hectáreas sobrevoladas, Hectares survolés]
Sites per hectare: [Locais por hectare, Siti per ettaro, Sitios por hectárea, Sites par hectare]
Flight: [Voo, Volo, Vuelo, Vol]
Ground covered: [Área coberta, Area coperta, Área cubierta, Surface couverte]
Outside the zones: [Fora das zonas, Fuori dalle zone, Fuera de las zonas, Hors des zones]
Stop: [Parada, Tappa, Parada, Arrêt]
Priority: [Prioridade, Priorità, Prioridad, Priorité]
Photo: [Foto, Foto, Foto, Photo]
Object: [Objeto, Oggetto, Objeto, Objet]
LIRAa code: [Código LIRAa, Codice LIRAa, Código LIRAa, Code LIRAa]
Latitude: [Latitude, Latitudine, Latitud, Latitude]
Longitude: [Longitude, Longitudine, Longitud, Longitude]
Error radius (m): [Raio de erro (m), Raggio di errore (m), Radio de error (m), Rayon d'erreur (m)]
Confidence: [Confiança, Confidenza, Confianza, Confiance]
Source: [Origem, Origine, Origen, Source]
Change: [Mudança, Variazione, Cambio, Évolution]
Outcome: [Resultado, Esito, Resultado, Résultat]
Earlier outcome: [Resultado anterior, Esito precedente, Resultado anterior, Résultat précédent]
"Uncovered or wet": [Destampado ou com água, Scoperto o con acqua, Destapado o con agua, Découvert ou avec de l'eau]
Not known: [Sem informação, Non noto, Sin información, Inconnu]
Covered: [Tampado, Coperto, Tapado, Couvert]
Not found again: [Não reencontrado, Non ritrovato, No reencontrado, Non retrouvé]
New: [Novo, Nuovo, Nuevo, Nouveau]
Remains: [Permanece, Ancora presente, Permanece, Persiste]
Gone: [Removido, Rimosso, Retirado, Disparu]
Unconfirmed: [Não confirmado, Non confermato, Sin confirmar, Non confirmé]
Not flown: [Não sobrevoado, Non sorvolato, No sobrevolado, Non survolé]
"A model found these containers from the air. Only a visit tells whether one holds larvae.":
  - Um modelo encontrou estes recipientes do alto. Só a visita diz se há larvas.
  - Un modello ha individuato questi contenitori dall'alto. Solo un sopralluogo dice se contengono larve.
  - Un modelo encontró estos recipientes desde el aire. Solo una visita dice si tienen larvas.
  - Un modèle a repéré ces récipients depuis les airs. Seule une visite dit s'ils contiennent des larves.
"Gone and new need a clear view of the spot in the other survey, with no sign of the object.":
  - Um local só consta como removido ou novo se o outro levantamento viu o ponto com clareza, sem sinal do objeto.
  - Un sito risulta rimosso o nuovo solo se l'altro rilievo ha visto chiaramente il punto, senza traccia dell'oggetto.
  - Un sitio consta como retirado o nuevo solo si el otro levantamiento vio el punto con claridad, sin rastro del objeto.
  - Un site n'est disparu ou nouveau que si l'autre relevé a vu clairement l'endroit, sans trace de l'objet.
"These count containers, not larvae.": ["Contam-se recipientes, não larvas.", "Si contano contenitori, non larve.", "Se cuentan recipientes, no larvas.", "On compte des récipients, pas des larves."]

# Risk maps
Risk map: [Mapa de risco, Mappa del rischio, Mapa de riesgo, Carte de risque]
This map is not published. Do not base decisions on it.:
  - Este mapa não foi publicado. Não baseie decisões nele.
  - Questa mappa non è pubblicata. Non va usata per prendere decisioni.
  - Este mapa no está publicado. No base decisiones en él.
  - Cette carte n'est pas publiée. Ne fondez aucune décision sur elle.
Probability: [Probabilidade, Probabilità, Probabilidad, Probabilité]
Mean probability: [Probabilidade média, Probabilità media, Probabilidad media, Probabilité moyenne]
Above the threshold: [Acima do limiar, Sopra la soglia, Por encima del umbral, Au-dessus du seuil]
Not seen: [Não observado, Non osservato, No observado, Non observé]
Unlike the training data: [Diferente dos dados de treino, Diverso dai dati di addestramento, Distinto de los datos de entrenamiento, Différent des données d'entraînement]
Rank: [Ordem, Ordine, Orden, Rang]
Suggested traps: [Armadilhas sugeridas, Trappole suggerite, Trampas sugeridas, Pièges suggérés]
Nearest trap (km): [Armadilha mais próxima (km), Trappola più vicina (km), Trampa más cercana (km), Piège le plus proche (km)]
"Likely ground that is far from every other trap.":
  - Áreas prováveis, longe de todas as outras armadilhas.
  - Aree probabili, lontane da tutte le altre trappole.
  - Áreas probables, lejos de todas las demás trampas.
  - Terrains probables, loin de tout autre piège.
"The probability that the vector is present. Means leave out land that is not seen or unlike the training data.":
  - Probabilidade de presença do vetor. As médias excluem áreas não observadas ou diferentes dos dados de treino.
  - Probabilità di presenza del vettore. Le medie escludono le aree non osservate o diverse dai dati di addestramento.
  - Probabilidad de presencia del vector. Las medias excluyen las áreas no observadas o distintas de los datos de entrenamiento.
  - Probabilité de présence du vecteur. Les moyennes excluent les terrains non observés ou différents des données d'entraînement.

# Trainings
Training report: [Relatório de treino, Rapporto di addestramento, Informe de entrenamiento, Rapport d'entraînement]
Scores on held-out data: [Resultados na validação cruzada, Risultati della validazione incrociata, Resultados de la validación cruzada, Résultats de la validation croisée]
Scores on the test data: [Resultados nos dados de teste, Risultati sui dati di test, Resultados en los datos de prueba, Résultats sur les données de test]
"Each fold, on the test data": ["Cada partição, nos dados de teste", "Ogni partizione, sui dati di test", "Cada partición, en los datos de prueba", "Chaque pli, sur les données de test"]
Baselines: [Referências, Riferimenti, Referencias, Références]
Curves: [Curvas, Curve, Curvas, Courbes]
Thresholds: [Limiares, Soglie, Umbrales, Seuils]
Worst errors: [Piores erros, Errori peggiori, Peores errores, Pires erreurs]
Model: [Modelo, Modello, Modelo, Modèle]
Level: [Nível, Livello, Nivel, Niveau]
"fold {number}": ["partição {number}", "partizione {number}", "partición {number}", "pli {number}"]
mean: [média, media, media, moyenne]
standard deviation: [desvio padrão, deviazione standard, desviación estándar, écart type]
all folds: [todas as partições, tutte le partizioni, todas las particiones, tous les plis]
final model: [modelo final, modello finale, modelo final, modèle final]
frame: [quadro, fotogramma, fotograma, image]
mosaic: [mosaico, mosaico, mosaico, mosaïque]
tube: [tubo, tubo, tubo, tube]
site: [local, sito, sitio, site]
Precision: [Precisão, Precisione, Precisión, Précision]
Recall: [Sensibilidade, Sensibilità, Sensibilidad, Rappel]
Accuracy: [Acurácia, Accuratezza, Exactitud, Exactitude]
Found: [Encontrados, Trovati, Encontrados, Trouvés]
False alarms: [Alarmes falsos, Falsi allarmi, Falsas alarmas, Fausses alertes]
Misses: [Não detectados, Non rilevati, No detectados, Non détectés]
False alarm: [Alarme falso, Falso allarme, Falsa alarma, Fausse alerte]
Miss: [Não detectado, Non rilevato, No detectado, Non détecté]
Error: [Erro, Errore, Error, Erreur]
Step: [Passo, Passo, Paso, Pas]
Training loss: [Perda no treino, Perdita in addestramento, Pérdida de entrenamiento, Perte d'entraînement]
Validation loss: [Perda na validação, Perdita in validazione, Pérdida de validación, Perte de validation]
Tuned: [Ajustados, Ottimizzate, Ajustados, Ajustés]
Not tuned: [Sem ajuste, Non ottimizzate, Sin ajustar, Non ajustés]
Hardly filtered: [Quase sem filtro, Quasi senza filtro, Casi sin filtro, Presque sans filtre]
Predictive skill: [Poder preditivo, Capacità predittiva, Capacidad predictiva, Pouvoir prédictif]
"Yes": [Sim, Sì, Sí, Oui]
"No": [Não, "No", "No", Non]
"ROC AUC, 95% interval": ["ROC AUC, intervalo de 95%", "ROC AUC, intervallo al 95%", "ROC AUC, intervalo del 95%", "ROC AUC, intervalle à 95 %"]
"{lower} to {upper}": ["{lower} a {upper}", "da {lower} a {upper}", "{lower} a {upper}", "{lower} à {upper}"]
Catches: [Capturas, Catture, Capturas, Captures]
Trap: [Armadilha, Trappola, Trampa, Piège]
chance: [acaso, caso, azar, hasard]
perfect: [perfeito, perfetto, perfecto, parfait]
place and season: [local e estação, luogo e stagione, lugar y estación, lieu et saison]
Predicted probability: [Probabilidade prevista, Probabilità prevista, Probabilidad prevista, Probabilité prédite]
Share of catches that were positive: [Fração de capturas positivas, Quota di catture positive, Fracción de capturas positivas, Part des captures positives]
"model, with the catches in each tenth": ["modelo, com as capturas de cada décimo", "modello, con le catture di ogni decimo", "modelo, con las capturas de cada décimo", "modèle, avec les captures de chaque dixième"]
"{errors}: the worst {shown} of {count}": ["{errors}: os {shown} piores de {count}", "{errors}: i {shown} peggiori su {count}", "{errors}: los {shown} peores de {count}", "{errors} : les {shown} pires sur {count}"]
"Mean F{beta} on held-out data; the frame marks the choice":
  - F{beta} médio na validação cruzada; a moldura marca a escolha
  - F{beta} medio nella validazione incrociata; il riquadro indica la scelta
  - F{beta} medio en la validación cruzada; el recuadro marca la elección
  - F{beta} moyen en validation croisée ; le cadre marque le choix
"Each fold is scored at thresholds that the other folds chose.":
  - Cada partição é avaliada com limiares escolhidos pelas outras.
  - Ogni partizione è valutata con soglie scelte dalle altre.
  - Cada partición se evalúa con umbrales elegidos por las demás.
  - Chaque pli est évalué avec des seuils choisis par les autres.
"Mean F1 over the folds, with and without tuning.":
  - F1 médio das partições, com e sem ajuste.
  - F1 medio delle partizioni, con e senza ottimizzazione.
  - F1 medio de las particiones, con y sin ajuste.
  - F1 moyen des plis, avec et sans ajustement.

# Tables, maps and cards
Show more rows: [Mostrar mais linhas, Mostra altre righe, Mostrar más filas, Afficher plus de lignes]
Directions: [Como chegar, Indicazioni, Cómo llegar, Itinéraire]
Other map app: [Outro app, Altra app, Otra app, Autre appli]
This viewer runs no scripts. Open the file in a browser to see its map and photos.:
  - Este visualizador não executa scripts. Abra o arquivo em um navegador para ver o mapa e as fotos.
  - Questo visualizzatore non esegue script. Apri il file in un browser per vedere la mappa e le foto.
  - Este visor no ejecuta scripts. Abra el archivo en un navegador para ver el mapa y las fotos.
  - Cette visionneuse n'exécute pas de scripts. Ouvrez le fichier dans un navigateur pour voir la carte et les photos.
Some photos are separate files. Keep this page in its directory to see them.:
  - Algumas fotos são arquivos separados. Mantenha esta página na sua pasta para vê-las.
  - Alcune foto sono file separati. Lascia questa pagina nella sua cartella per vederle.
  - Algunas fotos son archivos aparte. Mantenga esta página en su carpeta para verlas.
  - Certaines photos sont des fichiers séparés. Laissez cette page dans son dossier pour les voir.
Some markers have no room for their number. Filter the list to print a smaller area.:
  - Não há espaço para o número de alguns marcadores. Filtre a lista para imprimir uma área menor.
  - Per alcuni indicatori manca lo spazio per il numero. Filtra l'elenco per stampare un'area più piccola.
  - No hay espacio para el número de algunos marcadores. Filtre la lista para imprimir un área menor.
  - Certains repères n'ont pas la place d'afficher leur numéro. Filtrez la liste pour imprimer une zone plus petite.

# Review
Review: [Revisão, Revisione, Revisión, Vérification]
Confirm: [Confirmar, Conferma, Confirmar, Confirmer]
Reject: [Rejeitar, Scarta, Rechazar, Rejeter]
Open: [Destampado, Scoperto, Destapado, Découvert]
Undo: [Desfazer, Annulla, Deshacer, Annuler]
Confirmed: [Confirmado, Confermato, Confirmado, Confirmé]
Rejected: [Rejeitado, Scartato, Rechazado, Rejeté]
Added: [Incluído, Aggiunto, Añadido, Ajouté]
below the threshold: [abaixo do limiar, sotto la soglia, bajo el umbral, sous le seuil]
"{reviewed} of {count} reviewed":
  - "{reviewed} de {count} revisados"
  - "{reviewed} su {count} rivisti"
  - "{reviewed} de {count} revisados"
  - "{reviewed} sur {count} vérifiés"
Add a missed site: [Incluir local não detectado, Aggiungi un sito mancante, Añadir un sitio omitido, Ajouter un site manqué]
Class of the missed site:
  - Classe do local não detectado
  - Classe del sito mancante
  - Clase del sitio omitido
  - Classe du site manqué
Click its position on the map.:
  - Clique na posição dele no mapa.
  - Fai clic sulla sua posizione nella mappa.
  - Haga clic en su posición en el mapa.
  - Cliquez sur sa position sur la carte.
Previous page: [Página anterior, Pagina precedente, Página anterior, Page précédente]
Next page: [Próxima página, Pagina successiva, Página siguiente, Page suivante]
Not saved: [Não salvo, Non salvato, Sin guardar, Non enregistré]
Save review.csv: [Salvar review.csv, Salva review.csv, Guardar review.csv, Enregistrer review.csv]
"The most informative come first. Save your verdicts, and apply them with:":
  - "Os mais informativos vêm primeiro. Salve suas decisões e aplique-as com:"
  - "I più informativi vengono per primi. Salva le decisioni e applicale con:"
  - "Los más informativos van primero. Guarde sus decisiones y aplíquelas con:"
  - "Les plus instructifs viennent d'abord. Enregistrez vos décisions, puis appliquez-les avec :"
This browser cannot keep your work. Save it before you leave the page.:
  - Este navegador não consegue guardar seu trabalho. Salve-o antes de sair da página.
  - Questo browser non può conservare il lavoro. Salvalo prima di lasciare la pagina.
  - Este navegador no puede conservar su trabajo. Guárdelo antes de salir de la página.
  - Ce navigateur ne peut pas conserver votre travail. Enregistrez-le avant de quitter la page.

# Campaigns
Summary: [Resumo, Riepilogo, Resumen, Synthèse]
"Survey: {dates}": ["Levantamento: {dates}", "Rilievo: {dates}", "Levantamiento: {dates}", "Relevé : {dates}"]
No site is listed.: [Nenhum local listado., Nessun sito in elenco., No hay ningún sitio en la lista., Aucun site dans la liste.]
Visited: [Visitados, Visitati, Visitados, Visités]
Pending: [Pendentes, In sospeso, Pendientes, En attente]
With larvae: [Com larvas, Con larve, Con larvas, Avec larves]
Treated or removed: [Tratados ou removidos, Trattati o rimossi, Tratados o retirados, Traités ou retirés]
Resolved: [Resolvido, Risolto, Resuelto, Résolu]
Team: [Equipe, Squadra, Equipo, Équipe]
Teams: [Equipes, Squadre, Equipos, Équipes]
"Team {number}": ["Equipe {number}", "Squadra {number}", "Equipo {number}", "Équipe {number}"]
Stops: [Paradas, Tappe, Paradas, Arrêts]
Route (km): [Trajeto (km), Percorso (km), Recorrido (km), Trajet (km)]
Order of the stops: [Ordem das paradas, Ordine delle tappe, Orden de las paradas, Ordre des arrêts]
Surroundings: [Entorno, Dintorni, Entorno, Abords]
Address: [Endereço, Indirizzo, Dirección, Adresse]
Parcel: [Lote, Particella, Parcela, Parcelle]
Nearby parcels: [Lotes vizinhos, Particelle vicine, Parcelas vecinas, Parcelles voisines]
Risk: [Risco, Rischio, Riesgo, Risque]
Date of the visit: [Data da visita, Data della visita, Fecha de la visita, Date de la visite]
Note: [Observação, Nota, Nota, Remarque]
Date and note: [Data e observação, Data e nota, Fecha y nota, Date et remarque]
Before: [Antes, Prima, Antes, Avant]
After: [Depois, Dopo, Después, Après]
Round: [Ciclo, Ciclo, Ciclo, Cycle]
Rounds: [Ciclos, Cicli, Ciclos, Cycles]
"Before and after, by zone":
  - Antes e depois, por zona
  - Prima e dopo, per zona
  - Antes y después, por zona
  - Avant et après, par zone
"Before and after, by object":
  - Antes e depois, por objeto
  - Prima e dopo, per oggetto
  - Antes y después, por objeto
  - Avant et après, par objet
"Before: sites found. After: sites still pending.":
  - "Antes: locais encontrados. Depois: locais ainda pendentes."
  - "Prima: siti trovati. Dopo: siti ancora in sospeso."
  - "Antes: sitios encontrados. Después: sitios aún pendientes."
  - "Avant : sites trouvés. Après : sites encore en attente."
"Before: sites of the earlier survey. After: new sites, and all that are not shown to be gone.":
  - "Antes: locais do levantamento anterior. Depois: locais novos e todos sem remoção comprovada."
  - "Prima: siti del rilievo precedente. Dopo: siti nuovi e tutti quelli che non risultano rimossi."
  - "Antes: sitios del levantamiento anterior. Después: sitios nuevos y todos los que no constan como retirados."
  - "Avant : sites du relevé précédent. Après : nouveaux sites et tous ceux dont la disparition n'est pas établie."
Each team has its own map and sheet to print.:
  - Cada equipe tem seu mapa e sua ficha para imprimir.
  - Ogni squadra ha la sua mappa e la sua scheda da stampare.
  - Cada equipo tiene su mapa y su hoja para imprimir.
  - Chaque équipe a sa carte et sa fiche à imprimer.
No visit has been recorded yet.:
  - Nenhuma visita foi registrada ainda.
  - Non è ancora stata registrata alcuna visita.
  - Aún no se ha registrado ninguna visita.
  - Aucune visite n'a encore été enregistrée.
"Visited: {visited_count} of {site_count} sites. With larvae: {larvae_count}. Treated: {treated_count}. Removed: {removed_count}.":
  - "Visitados: {visited_count} de {site_count} locais. Com larvas: {larvae_count}. Tratados: {treated_count}. Removidos: {removed_count}."
  - "Visitati: {visited_count} siti su {site_count}. Con larve: {larvae_count}. Trattati: {treated_count}. Rimossi: {removed_count}."
  - "Visitados: {visited_count} de {site_count} sitios. Con larvas: {larvae_count}. Tratados: {treated_count}. Retirados: {removed_count}."
  - "Visités : {visited_count} sites sur {site_count}. Avec larves : {larvae_count}. Traités : {treated_count}. Retirés : {removed_count}."
"Pending: {pending_count}, including closed properties ({closed_count}) and refusals ({refused_count}).":
  - "Pendentes: {pending_count}, incluindo imóveis fechados ({closed_count}) e recusas ({refused_count})."
  - "In sospeso: {pending_count}, comprese le proprietà chiuse ({closed_count}) e i rifiuti di accesso ({refused_count})."
  - "Pendientes: {pending_count}, incluidas las viviendas cerradas ({closed_count}) y las renuentes ({refused_count})."
  - "En attente : {pending_count}, dont les propriétés fermées ({closed_count}) et les refus ({refused_count})."
"False detections, which are not counted: {rejected_count}.":
  - "Detecções falsas, que não entram na contagem: {rejected_count}."
  - "Rilevamenti falsi, esclusi dal conteggio: {rejected_count}."
  - "Detecciones falsas, que no se cuentan: {rejected_count}."
  - "Fausses détections, non comptées : {rejected_count}."

# Reading a risk map
How to read this map: [Como ler este mapa, Come leggere questa mappa, Cómo leer este mapa, Comment lire cette carte]
Threshold: [Limiar, Soglia, Umbral, Seuil]
Below the threshold: [Abaixo do limiar, Sotto la soglia, Por debajo del umbral, Sous le seuil]
Status: [Situação, Stato, Estado, État]
Existing traps: [Armadilhas existentes, Trappole esistenti, Trampas existentes, Pièges existants]
Estimated without imagery: [Estimado sem imagens, Stimato senza immagini, Estimado sin imágenes, Estimé sans images]
Age of the imagery (days):
  - Idade das imagens (dias)
  - Età delle immagini (giorni)
  - Antigüedad de las imágenes (días)
  - Âge des images (jours)
Standard deviation: [Desvio padrão, Deviazione standard, Desviación estándar, Écart type]
Expected count per catch:
  - Contagem esperada por captura
  - Conteggio atteso per cattura
  - Recuento esperado por captura
  - Effectif attendu par capture
Lower bound of the 90% interval:
  - Limite inferior do intervalo de 90%
  - Limite inferiore dell'intervallo al 90%
  - Límite inferior del intervalo del 90%
  - Borne inférieure de l'intervalle à 90 %
Upper bound of the 90% interval:
  - Limite superior do intervalo de 90%
  - Limite superiore dell'intervallo al 90%
  - Límite superior del intervalo del 90%
  - Borne supérieure de l'intervalle à 90 %
"Each cell is {size} m wide. Click one to see its values.":
  - Cada célula tem {size} m de lado. Clique em uma para ver seus valores.
  - Ogni cella è larga {size} m. Fai clic su una cella per vederne i valori.
  - Cada celda mide {size} m de lado. Haga clic en una para ver sus valores.
  - Chaque cellule fait {size} m de côté. Cliquez sur l'une d'elles pour voir ses valeurs.
"From a probability of {threshold} up, the model predicts the vector.":
  - A partir da probabilidade {threshold}, o modelo prevê a presença do vetor.
  - Da una probabilità di {threshold} in su, il modello prevede la presenza del vettore.
  - A partir de una probabilidad de {threshold}, el modelo predice la presencia del vector.
  - À partir d'une probabilité de {threshold}, le modèle prédit la présence du vecteur.
"On held-out catches, the model did better than chance.":
  - Nas capturas reservadas, o modelo superou o acaso.
  - Sulle catture tenute da parte, il modello ha fatto meglio del caso.
  - En las capturas reservadas, el modelo superó al azar.
  - Sur les captures réservées, le modèle a fait mieux que le hasard.
"On held-out catches, the model was not shown to do better than chance.":
  - Nas capturas reservadas, o modelo não demonstrou superar o acaso.
  - Sulle catture tenute da parte, il modello non ha dimostrato di fare meglio del caso.
  - En las capturas reservadas, el modelo no demostró superar al azar.
  - Sur les captures réservées, le modèle n'a pas montré qu'il faisait mieux que le hasard.
"Its ROC AUC is {score}, where 0.5 is chance and 1 is perfect.":
  - Sua ROC AUC é {score}, sendo 0,5 o acaso e 1 a perfeição.
  - La sua ROC AUC è {score}, dove 0,5 è il caso e 1 la perfezione.
  - Su ROC AUC es {score}, donde 0,5 es el azar y 1 la perfección.
  - Sa ROC AUC est de {score}, 0,5 correspondant au hasard et 1 à la perfection.
"The 95% interval is {lower} to {upper}.":
  - O intervalo de 95% vai de {lower} a {upper}.
  - L'intervallo al 95% va da {lower} a {upper}.
  - El intervalo del 95% va de {lower} a {upper}.
  - L'intervalle à 95 % va de {lower} à {upper}.
"The newest image is of {date}. A cell's newest image is {median} days old at the median, and {max} at most.":
  - A imagem mais recente é de {date}. A última imagem de uma célula tem, na mediana, {median} dias, e no máximo {max}.
  - L'immagine più recente è del {date}. L'ultima immagine di una cella ha in mediana {median} giorni, e al massimo {max}.
  - La imagen más reciente es del {date}. La última imagen de una celda tiene una mediana de {median} días, y como máximo {max}.
  - L'image la plus récente date du {date}. La dernière image d'une cellule a {median} jours en médiane, et {max} au plus.
Likely and uncertain ground that is far from every other trap.:
  - Áreas prováveis e incertas, longe de todas as outras armadilhas.
  - Aree probabili e incerte, lontane da tutte le altre trappole.
  - Áreas probables e inciertas, lejos de todas las demás trampas.
  - Terrains probables et incertains, loin de tout autre piège.

# A detector's errors and folds
"Each fold, on its held-out data":
  - Cada partição, nos dados reservados
  - Ogni partizione, sui dati tenuti da parte
  - Cada partición, en los datos reservados
  - Chaque pli, sur ses données réservées
What each fold held out:
  - O que cada partição reservou
  - Che cosa ha tenuto da parte ogni partizione
  - Qué reservó cada partición
  - Ce que chaque pli a réservé
Labelled boxes: [Caixas anotadas, Riquadri annotati, Cajas anotadas, Boîtes annotées]
"The worst of the errors that the first table counts. errors.csv lists all {count}.":
  - Os piores dos erros contados na primeira tabela. errors.csv lista todos os {count}.
  - I peggiori tra gli errori contati nella prima tabella. errors.csv li elenca tutti e {count}.
  - Los peores de los errores que cuenta la primera tabla. errors.csv enumera los {count}.
  - Les pires des erreurs que compte le premier tableau. errors.csv les énumère toutes ({count}).
"{label}, by {level}: the model finds {found} of {objects} objects{recall}, and {false} of its {alarms} alarms are false{false_fraction}.":
  - "{label}, por {level}: o modelo encontra {found} de {objects} objetos{recall}, e {false} dos seus {alarms} alarmes são falsos{false_fraction}."
  - "{label}, per {level}: il modello trova {found} oggetti su {objects}{recall}, e {false} dei suoi {alarms} allarmi sono falsi{false_fraction}."
  - "{label}, por {level}: el modelo encuentra {found} de {objects} objetos{recall}, y {false} de sus {alarms} alarmas son falsas{false_fraction}."
  - "{label}, par {level} : le modèle trouve {found} objets sur {objects}{recall}, et {false} de ses {alarms} alertes sont fausses{false_fraction}."
