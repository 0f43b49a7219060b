"""A plain description of each of wang's classes, in three languages. A model wrote and translated them."""

LANGUAGES = ("English", "German", "Spanish")
DESCRIPTIONS = {
    "africa": (
        "people in an African village",
        "Menschen in einem afrikanischen Dorf",
        "gente en un pueblo africano",
    ),
    "beach": ("a beach", "ein Strand", "una playa"),
    "buildings": ("historic buildings", "historische Gebäude", "edificios históricos"),
    "buses": ("a bus", "ein Bus", "un autobús"),
    "dinosaurs": ("a dinosaur", "ein Dinosaurier", "un dinosaurio"),
    "elephants": ("elephants", "Elefanten", "elefantes"),
    "flowers": ("a flower", "eine Blume", "una flor"),
    "food": ("food on a table", "Essen auf einem Tisch", "comida en una mesa"),
    "horses": ("horses", "Pferde", "caballos"),
    "mountains": ("mountains", "Berge", "montañas"),
}
