"""Gives the package its dependencies from requirements.txt, so that each is listed once."""

from pathlib import Path

from hatchling.metadata.plugin.interface import MetadataHookInterface

PYDANTIC_AI_VERSIONS = ">=2.85,<3"


class Requirements(MetadataHookInterface):
    def update(self, metadata):
        text = Path(self.root, "requirements.txt").read_text()
        running, testing = (
            [line for line in part.splitlines() if line and not line.startswith("#")]
            for part in text.split("\n\n")
        )
        metadata["dependencies"] = running
        metadata["optional-dependencies"] = {
            "test": testing,
            **{
                provider: [f"pydantic-ai-slim[{provider}]{PYDANTIC_AI_VERSIONS}"]
                for provider in ("openai", "anthropic", "google")
            },
            # Only tests/benchmarks/peer.py needs it.
            "peer": [f"pydantic-ai-slim[openai]{PYDANTIC_AI_VERSIONS}"],
        }
