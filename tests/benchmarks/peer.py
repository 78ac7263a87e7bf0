"""The assistant against a stock agent on the same model, both scored on conversations.

python -m tests.benchmarks.peer [DIRECTORY] [--sample 10]
"""

import os
from argparse import ArgumentParser
from pathlib import Path
from statistics import median

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "bookstore.project.settings")
django.setup()

from django.conf import settings

from assistant.evaluation.case_file import InvalidCases, sample_cases
from assistant.evaluation.conversation_report import ConversationResult
from assistant.evaluation.conversation_set import BUNDLED_CONVERSATION_SET, read_conversations
from assistant.evaluation.report import format_ratio, format_table
from assistant.evaluation.runs import (
    RunConfig,
    exchange_lines,
    prepare_model,
    run_evaluation_stack,
    run_workers,
)
from assistant.management.commands.eval import parse_sample_size


class PeerResult(ConversationResult):
    # Tool calls with valid arguments, and replies that the agent completed within its limit.
    call_count: int
    finished_count: int
    # What each message would take if the first tool result ended the agent's loop.
    first_result_ms: list[float]


def play_both(directory, conversations, log):
    """Return the model's name, our results and the peer's. Each result is also written to `log`."""

    def play(result_class, module, *arguments):
        for line in exchange_lines(stack, module, conversations, *arguments, str(directory)):
            print(line.strip(), file=log, flush=True)
            yield result_class.model_validate_json(line)

    with run_evaluation_stack() as stack:
        # The peer's endpoint takes neither option, so both sides get Ollama's own thread count,
        # and the server has a context in which the peer's prompt fits.
        stack.variables.pop("BOOKSTORE_MODEL_THREADS", None)
        stack.variables["OLLAMA_CONTEXT_LENGTH"] = "8192"
        model = prepare_model(stack, settings.MODEL)
        with run_workers(stack, RunConfig(model)):
            ours = list(play(ConversationResult, "assistant.evaluation.player", True))
        return model, ours, list(play(PeerResult, "tests.benchmarks.peer_agent"))


def build_comparison(ours, peers):
    # A conversation ends at its first failure, so times are compared where both sides replied.
    our_times, peer_times, first_result_times = zip(
        *(
            times
            for our, peer in zip(ours, peers, strict=True)
            for times in zip(
                our.durations_ms, peer.durations_ms, peer.first_result_ms, strict=False
            )
        ),
        strict=True,
    )

    def build_count_row(label, predicate):
        return [label, *(format_ratio(sum(map(predicate, run)), len(run)) for run in (ours, peers))]

    def build_time_row(label, summarise, peer_times):
        our, peer = summarise(our_times), summarise(peer_times)
        return [label, f"{our:,.0f}", f"{peer:,.0f} ({peer / our:,.0f} times)"]

    reply_count = sum(len(peer.durations_ms) for peer in peers)
    finished_count = sum(peer.finished_count for peer in peers)
    return [
        ["", "Assistant", "Peer"],
        build_count_row("Conversations passed", lambda result: not result.failures),
        build_count_row("With a wrong card", lambda result: result.has_wrong_card),
        build_time_row(f"Median ms, of the same {len(our_times)} messages", median, peer_times),
        build_time_row("  to the peer's first tool result", median, first_result_times),
        build_time_row("Total ms of those", sum, peer_times),
        ["Model calls", *(str(sum(r.model_calls for r in run)) for run in (ours, peers))],
        ["Valid tool calls", "", str(sum(peer.call_count for peer in peers))],
        ["Replies completed", "", format_ratio(finished_count, reply_count)],
    ]


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, nargs="?", default=BUNDLED_CONVERSATION_SET)
    parser.add_argument(
        "--sample", type=parse_sample_size, metavar="N", help="only N conversations, at random"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("build/peer.jsonl"), help="transcripts")
    options = parser.parse_args()
    try:
        conversations = read_conversations(options.directory)
    except InvalidCases as error:
        parser.error(str(error))
    conversations = sample_cases(conversations, options.sample, options.seed)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    with options.out.open("w", encoding="utf-8") as log:
        model, ours, peers = play_both(options.directory.resolve(), conversations, log)
    print(f"{model}, seed {options.seed}, {os.cpu_count()} cores\n")
    print(format_table(build_comparison(ours, peers)))


if __name__ == "__main__":
    main()
