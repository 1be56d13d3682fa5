# Visit lists. English: [Portuguese, Italian, Spanish, French]

Zones to fly next: [Próximas zonas a sobrevoar, Prossime zone da sorvolare, Próximas zonas por sobrevolar, Prochaines zones à survoler]

# The pick list of outcomes. Completed lists are read back by these words, so never change or remove one.
treated: [tratado, trattato, tratado, traité]
removed: [removido, rimosso, retirado, éliminé]
larvae: [larvas, larve, larvas, larves]
closed: [fechado, chiuso, cerrado, fermé]
refused: [recusado, rifiutato, renuente, refusé]
"false": [falso, falso, falso, faux]

# Verdicts that may be typed into review.csv
confirmed: [confirmado, confermato, confirmado, confirmé]
rejected: [rejeitado, scartato, rechazado, rejeté]
open: [aberto, aperto, abierto, ouvert]
covered: [tampado, coperto, tapado, couvert]
unreviewed: [não revisado, non verificato, sin revisar, non vérifié]
