# Class names. English: [Portuguese, Italian, Spanish, French]
# A model's class is matched by any name of an entry, ignoring case, accents and separators.

bottle: [garrafa, bottiglia, botella, bouteille]
bucket: [balde, secchio, cubeta, seau]
pool: [piscina, piscina, piscina, piscine]
puddle: [poça, pozzanghera, charco, flaque]
tire: [pneu, pneumatico, neumático, pneu]
water tank: [caixa d'água, serbatoio, tanque de agua, réservoir d'eau]
