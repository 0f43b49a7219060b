"""Names of the files and directories that lookalike, the system or another program owns."""

QUARANTINE_ROOT = ".lookalike-held"
GENERATED_NAMES = {".ds_store", ".directory", "thumbs.db", "desktop.ini", "@eadir", QUARANTINE_ROOT}
"""In lower case. A directory that contains only these counts as empty."""
MANAGED_SUFFIXES = (
    *(".photoslibrary", ".photolibrary", ".migratedphotolibrary", ".aplibrary", ".migratedaplibrary"),
    *("iphoto library", "photo booth library", ".imovielibrary", ".fcpbundle", ".backupdb"),
    *(".lrlibrary", ".lrdata", ".cocatalog", ".library"),
    *(".app", ".bundle", ".framework", ".xcassets", ".rtfd", ".pages", ".key", ".numbers"),
)
"""Name suffixes of directories whose files another program tracks."""
