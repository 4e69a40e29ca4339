from packtrain import process

process.forbid_downloaded_code()  # before transformers is imported, as in a step
