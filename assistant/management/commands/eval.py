import json
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from assistant.evaluation import conversation_report, report
from assistant.evaluation.case_file import (
    BUNDLED_CASE_FILES,
    Case,
    InvalidCases,
    read_cases,
    sample_cases,
)
from assistant.evaluation.conversation_set import (
    BUNDLED_CONVERSATION_SET,
    ScriptedConversation,
    read_conversations,
)
from assistant.evaluation.runs import (
    Run,
    RunConfig,
    exchange_lines,
    prepare_model,
    run_cases,
    run_evaluation_stack,
    run_workers,
)
from assistant.tools.registry import TOOLS
from bookstore.runtime.command import StackCommand
from bookstore.runtime.model_names import NO_MODEL
from bookstore.runtime.stack import Stack


def add_case_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", metavar="FILE", type=Path, nargs="*", help="(default: the project's own cases)"
    )
    parser.add_argument(
        "--sample", type=parse_sample_size, metavar="N", help="only N cases, drawn at random"
    )
    parser.add_argument("--seed", type=int, default=0, help="of that draw (default: %(default)s)")


# Named for argparse, which prints "invalid size value".
def parse_sample_size(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


class Command(StackCommand):
    help = (
        "Measure the assistant on files of cases or on the directory of a conversation set, "
        "in a throwaway stack that holds no real data. "
        "Give --model, --mode or --router twice to compare side by side."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_case_arguments(parser)
        parser.add_argument("--json", action="store_true", help="print one JSON object")
        parser.add_argument(
            "--conversations", action="store_true", help="play the project's own conversation set"
        )
        parser.add_argument(
            "--transcripts", action="store_true", help="print each conversation that fails"
        )
        parser.add_argument("--check", action="store_true", help="only read and print the cases")
        parser.add_argument(
            "--model", action="append", help=f"as BOOKSTORE_MODEL, or {NO_MODEL}: the router alone"
        )
        parser.add_argument("--mode", action="append", choices=["schema", "native"])
        parser.add_argument("--router", action="append", choices=["on", "off"])
        parser.add_argument(
            "--without",
            action="append",
            choices=TOOLS,
            metavar="TOOL",
            help="compare the menu with and without this tool; may be repeated",
        )

    def handle(self, **options: Any) -> None:
        paths = options["files"] + [BUNDLED_CONVERSATION_SET] * options["conversations"]
        is_set = any(path.is_dir() for path in paths)
        if is_set and len(paths) > 1:
            raise CommandError("Give either files of cases or one conversation set.")
        try:
            cases: list[Any] = (
                read_conversations(paths[0]) if is_set else read_cases(paths or BUNDLED_CASE_FILES)
            )
        except InvalidCases as error:
            raise CommandError(str(error)) from None
        cases = sample_cases(cases, options["sample"], options["seed"])
        if options["check"]:
            return self.write_line(
                "\n".join(case.model_dump_json(exclude={"place"}) for case in cases)
            )

        self.stderr.write(f"Starting a throwaway stack for {len(cases)} cases ...", str)
        if is_set:
            runs = _run_configs(options, partial(_play_set, paths[0], cases))
            metrics = runs[0] | ({"versus": runs[1:]} if runs[1:] else {})
            text = conversation_report.format_report(runs, show_transcripts=options["transcripts"])
        else:
            metrics = report.summarise_runs(_run_configs(options, partial(_play_cases, cases)))
            text = report.format_report(metrics)
        self.write_line(json.dumps(metrics) if options["json"] else text)


def _play_cases(cases: list[Case], stack: Stack, config: RunConfig) -> Run:
    return Run(config, list(run_cases(stack, config, cases)))


def _play_set(
    directory: Path, conversations: list[ScriptedConversation], stack: Stack, config: RunConfig
) -> report.Metrics:
    module, arguments = (
        "assistant.evaluation.player",
        (bool(config.model), str(directory.resolve())),
    )
    with run_workers(stack, config):
        lines = exchange_lines(stack, module, conversations, *arguments)
        results = list(map(conversation_report.ConversationResult.model_validate_json, lines))
    return conversation_report.compute_metrics(config, results)


def _run_configs[Result](
    options: dict[str, Any], play: Callable[[Stack, RunConfig], Result]
) -> list[Result]:
    """Call `play` for each combination of model, mode, router state and excluded tools."""
    models = options["model"] or [settings.MODEL]
    modes = options["mode"] or [settings.MODEL_MODE]
    routers = [state == "on" for state in options["router"] or ()] or [settings.ROUTER]
    exclusions = [tuple(settings.TOOLS_OFF)]
    if options["without"]:
        exclusions.append((*settings.TOOLS_OFF, *options["without"]))
    if NO_MODEL in models and False in routers:
        raise CommandError("With no model and the router off, nothing could answer.")

    results = []
    with run_evaluation_stack() as stack:
        for name in models:
            model = None if name == NO_MODEL else prepare_model(stack, name)
            for choices in product(modes, routers, exclusions):
                results.append(play(stack, RunConfig(model, *choices)))
    return results
