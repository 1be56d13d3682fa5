"""The scientific names that taxon matching recognizes, in lower case."""

SYNONYMOUS_GENERA = ({"aedes", "ochlerotatus", "stegomyia", "hulecoeteomyia", "finlaya", "dahliana", "aedimorphus"},)
GENUS_ABBREVIATIONS = {"cx": "culex", "cs": "culiseta", "cq": "coquillettidia"}
SUBGENERA = {
    "avaritia": "culicoides",
    "monoculicoides": "culicoides",
    "oecacta": "culicoides",
    "hoffmania": "culicoides",
    "remmia": "culicoides",
    "cellia": "anopheles",
    "kerteszia": "anopheles",
    "nyssorhynchus": "anopheles",
    "melanoconion": "culex",
    "neoculex": "culex",
    "barraudius": "culex",
    "larroussius": "phlebotomus",
}
"""The genus of each subgenus that tables use as a name of its own."""

_VECTOR_GENERA = """
    aedeomyia anopheles armigeres coquillettidia culex culiseta deinocerites eretmapodites haemagogus limatus lutzia
    mansonia mimomyia orthopodomyia psorophora sabethes toxorhynchites trichoprosopon uranotaenia wyeomyia
    culicoides forcipomyia leptoconops dasyhelea atrichopogon phlebotomus sergentomyia lutzomyia nyssomyia
    psychodopygus simulium glossina stomoxys haematobia musca tabanus chrysops haematopota chironomus chaoborus
    triatoma rhodnius panstrongylus ixodes amblyomma dermacentor haemaphysalis hyalomma rhipicephalus ornithodoros
"""
GENERA = frozenset(_VECTOR_GENERA.split()).union(*SYNONYMOUS_GENERA, SUBGENERA)
"""Genera and subgenera of vectors and of their usual bycatch."""

COMPLEXES = {
    "pipiens": {"quinquefasciatus", "molestus", "pallens", "torrentium"},
    "maculipennis": {"messeae", "daciae", "atroparvus", "labranchiae", "sacharovi", "melanoon"},
    "gambiae": {"coluzzii", "arabiensis", "melas", "merus", "quadriannulatus"},
    "obsoletus": {"scoticus", "montanus", "dewulfi", "chiopterus"},
    "pulicaris": {"punctatus", "lupicaris", "newsteadi"},
}
"""The other species that a record of a complex or group may include."""

EPITHETS = frozenset({"aegypti", "darlingi", "stephensi", "imicola", "claviger", "punctor"}).union(
    COMPLEXES, *COMPLEXES.values()
)
"""Epithets that are recognized without a genus, whatever their ending."""
