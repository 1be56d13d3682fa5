# English: [Portuguese, Italian, Spanish, French]

# The training report of a satellite model
Components: [Componentes, Componenti, Componentes, Composantes]
Weight: [Peso, Peso, Peso, Poids]
imagery: [imagens, immagini, imágenes, imagerie]
covariates: [covariáveis, covariate, covariables, covariables]
recent catches: [capturas recentes, catture recenti, capturas recientes, captures récentes]
band means: [médias das bandas, medie delle bande, medias de las bandas, moyennes des bandes]
day of the year: [dia do ano, giorno dell'anno, día del año, jour de l'année]
Lags: [Defasagens, Ritardi, Retardos, Décalages]
Bands: [Bandas, Bande, Bandas, Bandes]
Specificity: [Especificidade, Specificità, Especificidad, Spécificité]
Scores by month: [Resultados por mês, Risultati per mese, Resultados por mes, Scores par mois]
Scores by region: [Resultados por região, Risultati per regione, Resultados por región, Scores par région]
Month: [Mês, Mese, Mes, Mois]
Region: [Região, Regione, Región, Région]
Importance and response curves:
  - Importância e curvas de resposta
  - Importanza e curve di risposta
  - Importancia y curvas de respuesta
  - Importance et courbes de réponse
Mean change in log odds when the input is shuffled:
  - Variação média do logito ao embaralhar a variável
  - Variazione media del logit permutando la variabile
  - Cambio medio del logit al permutar la variable
  - Variation moyenne du logit quand la variable est permutée
"The model's gain in ROC AUC, 95% interval":
  - Ganho do modelo em ROC AUC, intervalo de 95%
  - Guadagno del modello in ROC AUC, intervallo al 95%
  - Ganancia del modelo en ROC AUC, intervalo del 95%
  - Gain du modèle en ROC AUC, intervalle à 95 %
Counts within the 90% interval:
  - Contagens dentro do intervalo de 90%
  - Conteggi entro l'intervallo al 90%
  - Recuentos dentro del intervalo del 90%
  - Comptages dans l'intervalle à 90 %
A useful model outperforms these baselines.:
  - Um modelo útil supera estas referências.
  - Un modello utile supera questi riferimenti.
  - Un modelo útil supera estas referencias.
  - Un modèle utile dépasse ces références.
"The imagery improves the model (gain in ROC AUC: {interval}).":
  - "As imagens melhoram o modelo (ganho em ROC AUC: {interval})."
  - "Le immagini migliorano il modello (guadagno in ROC AUC: {interval})."
  - "Las imágenes mejoran el modelo (ganancia en ROC AUC: {interval})."
  - "L'imagerie améliore le modèle (gain en ROC AUC : {interval})."
"The imagery adds nothing measurable (gain in ROC AUC: {interval}).":
  - "As imagens não trazem ganho mensurável (ganho em ROC AUC: {interval})."
  - "Le immagini non danno un guadagno misurabile (guadagno in ROC AUC: {interval})."
  - "Las imágenes no aportan una mejora medible (ganancia en ROC AUC: {interval})."
  - "L'imagerie n'apporte aucun gain mesurable (gain en ROC AUC : {interval})."
