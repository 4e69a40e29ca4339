from packtrain import process

# As in a step, and before transformers is imported.
process.quiet_libraries()
process.forbid_downloaded_code()
