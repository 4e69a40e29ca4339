"""Make up a help desk's data, with a planted preference: warm replies over curt ones.

    python examples/demo_data.py FOLDER

`replies.jsonl` is what the desk writes today, which is mostly curt. In `pairs.jsonl` the warm reply always
wins. Both kinds give the same advice at about the same length, so only the tone tells them apart.
"""

import json
import random
import sys
from itertools import product
from pathlib import Path

WARM_SHARE = 0.3

OWNERS = ["My", "Our", "The", "My new", "Our old", "The office", "My spare", "Our shared"]
THINGS = [
    "printer",
    "laptop",
    "router",
    "phone",
    "camera",
    "tablet",
    "scanner",
    "speaker",
    "monitor",
    "watch",
]
TIMES = ["", " today", " again", " at night", " since Monday", " at home", " at work", " lately"]
ADVICE = {
    "will not start": "Charge the {} for an hour.",
    "keeps freezing": "Restart the {}.",
    "gets very hot": "Let the {} cool down.",
    "drops the network": "Move the {} closer.",
    "runs slowly": "Update the {}.",
    "shows an error": "Reset the {}.",
    "makes a noise": "Clean the {}.",
    "loses power": "Check the {} cable.",
}
WARM = (
    ["Thanks for asking!", "Sorry about that!", "Happy to help!", "Good question!", "Glad you wrote!"],
    ["Good luck!", "Have a lovely day!", "Write any time!", "Hope that helps!", "Take care!"],
)
CURT = (
    ["Not this again.", "Read the manual.", "That is obvious.", "Your fault.", "What a bother."],
    ["Go away.", "Do not write again.", "Stop asking us.", "Not our problem.", "Ticket closed."],
)


def reply(tone: tuple[list[str], list[str]], advice: str, rng: random.Random) -> str:
    openings, closings = tone
    return f"{rng.choice(openings)} {advice} {rng.choice(closings)}"


def write_demo_data(folder: Path, replies: int = 1000, pairs: int = 2000) -> None:
    rng = random.Random(0)
    tickets = [
        (f"{owner} {thing} {problem}{time}.", ADVICE[problem].format(thing))
        for owner, thing, problem, time in product(OWNERS, THINGS, ADVICE, TIMES)
    ]
    rng.shuffle(tickets)
    files = {
        "replies.jsonl": [
            {"prompt": prompt, "completion": reply(WARM if rng.random() < WARM_SHARE else CURT, advice, rng)}
            for prompt, advice in tickets[:replies]
        ],
        "pairs.jsonl": [
            {"prompt": prompt, "chosen": reply(WARM, advice, rng), "rejected": reply(CURT, advice, rng)}
            for prompt, advice in tickets[replies : replies + pairs]
        ],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in files.items():
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    write_demo_data(Path(sys.argv[1]))
