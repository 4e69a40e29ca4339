import json
from pathlib import Path
from transformers import pipeline

current = json.loads(Path("packtrain-store/models/help-desk/current.json").read_text())
chat = pipeline("text-generation", current["uri"])
print(chat([{"role": "user", "content": "My printer will not start."}])[0]["generated_text"][-1])
