#!/usr/bin/env python3
"""Times `quern transcribe` against whisper.cpp and faster-whisper in alternating runs, and reports medians.

All decode English greedily, with timestamps and without the previous window's text. quern and whisper.cpp are
timed as whole processes; faster-whisper's time leaves out starting Python and loading the model.
"""

import argparse
import re
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

QUERN = "quern"

# Prints its seconds, and then the text. A first pass over a second of audio warms it up.
FASTER_WHISPER = """
import sys, time
from faster_whisper import WhisperModel, decode_audio
folder, threads, audio = sys.argv[1:]
model = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=int(threads))
def text(samples):
    segments, _ = model.transcribe(
        samples, language="en", beam_size=1, best_of=1, condition_on_previous_text=False
    )
    return " ".join(segment.text for segment in segments)
samples = decode_audio(audio)
model.detect_language(samples[:16000])
start = time.perf_counter()
result = text(samples)
print(time.perf_counter() - start)
print(result)
"""


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]  # the audio's path follows
    times_itself: bool = False

    def run(self, audio: Path) -> tuple[float, list[str]]:
        """Seconds, and words."""
        start = time.perf_counter()
        done = subprocess.run([*self.command, audio], capture_output=True, text=True)
        seconds, text = time.perf_counter() - start, done.stdout
        if done.returncode != 0:
            sys.exit(f"{self.name} failed:\n{done.stderr}")
        if self.times_itself:
            first, _, text = text.partition("\n")
            seconds = float(first)
        return seconds, words_of(text)


def words_of(text: str) -> list[str]:
    """Without case, punctuation, and what is in square brackets, such as times."""
    return re.findall(r"[\w']+", re.sub(r"\[[^]]*\]", " ", text).lower())


def word_edits(first: list[str], second: list[str]) -> int:
    row = list(range(len(second) + 1))
    for count, word in enumerate(first, 1):
        above, row = row, [count]
        for index, other in enumerate(second):
            row.append(min(above[index] + (word != other), above[index + 1] + 1, row[index] + 1))
    return row[-1]


def contenders_of(options: argparse.Namespace) -> list[Contender]:
    threads = str(options.threads)
    program, model = options.quern
    contenders = [Contender(QUERN, [program, "transcribe", "-t", threads, "--language", "en", model])]
    if options.whisper_cpp:
        program, model = options.whisper_cpp
        greedy = ["-bs", "1", "-bo", "1", "-mc", "0"]
        command = [program, "-m", model, "-t", threads, "-l", "en", *greedy, "-np", "-f"]
        contenders.append(Contender("whisper.cpp", command))
    if options.faster_whisper:
        python, model = options.faster_whisper
        command = [python, "-c", FASTER_WHISPER, model, threads]
        contenders.append(Contender("faster-whisper, loaded", command, times_itself=True))
    return contenders


def compare(contenders: list[Contender], audio: Path, rounds: int) -> None:
    times: dict[str, list[float]] = defaultdict(list)
    words: dict[str, list[str]] = {}
    for number in range(rounds):
        first = number % len(contenders)
        for contender in contenders[first:] + contenders[:first]:
            seconds, words[contender.name] = contender.run(audio)
            times[contender.name].append(seconds)
            print(f"{audio.name}, round {number + 1}, {contender.name}: {seconds:.2f} s", file=sys.stderr)
    script = audio.with_suffix(".txt")
    spoken = words_of(script.read_text()) if script.exists() else None
    for name, samples in times.items():
        cells = [
            audio.name,
            name,
            f"{median(samples):.2f} ({min(samples):.2f} to {max(samples):.2f})",
            f"{median(samples) / median(times[QUERN]):.2f}x",
            f"{word_edits(words[name], words[QUERN])} of {len(words[QUERN])}",
            "" if spoken is None else f"{word_edits(words[name], spoken)} of {len(spoken)}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", nargs="+", type=Path, help="16 kHz WAV files; NAME.txt may hold their words")
    parser.add_argument("--quern", nargs=2, metavar=("PROGRAM", "MODEL"), required=True)
    parser.add_argument("--whisper-cpp", nargs=2, metavar=("WHISPER_CLI", "MODEL"))
    parser.add_argument("--faster-whisper", nargs=2, metavar=("PYTHON", "MODEL"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print("| Audio | Program | Seconds | Over quern's | Words unlike quern's | Words wrong |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for audio in options.audio:
        compare(contenders_of(options), audio, options.rounds)


if __name__ == "__main__":
    main()
