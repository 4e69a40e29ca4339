# rewards.py
def brevity(prompts: list[str], answers: list[str]) -> list[float]:
    return [-len(answer.split()) / 10 for answer in answers]
