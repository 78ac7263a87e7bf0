"""Shopify's published Admin API schema, and its rules for the cost of a query."""

import gzip
import json
import math
import os
import shutil
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import graphql
import pytest

from bookstore.integrations.connectors.shopify.documents import API_VERSION
from bookstore.runtime.programs import get_cache_directory

PACKAGE, PACKAGE_VERSION = "@shopify/dev-mcp", "1.16.0"
MUTATION_COST = 10
MAX_QUERY_COST = 1000
# The multiplier of a connection's node cost. Shopify documents the first, and its responses have
# been reported to follow the second.
COST_MODELS = {
    "linear": lambda count: count,
    "logarithmic": lambda count: min(count, math.floor(2 * math.log(max(count, 2)))),
}


@cache
def load_schema():
    path = get_cache_directory() / "shopify" / PACKAGE_VERSION / f"admin_{API_VERSION}.json.gz"
    if not path.exists():
        download_schema(path)
    introspection = json.loads(gzip.decompress(path.read_bytes()))
    return graphql.build_client_schema(introspection.get("data", introspection), assume_valid=True)


def download_schema(path):
    if not shutil.which("npm"):
        abort = pytest.fail if os.environ.get("CI") else pytest.skip
        abort("npm is needed to download Shopify's schema.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        command = ["npm", "pack", "--ignore-scripts", "--silent", f"{PACKAGE}@{PACKAGE_VERSION}"]
        subprocess.run(command, cwd=directory, check=True, timeout=300)
        member = f"package/dist/data/{path.name}"
        with tarfile.open(next(Path(directory).glob("*.tgz"))) as archive:
            archive.extract(member, directory, filter="data")
        Path(directory, member).replace(path)


@cache
def parse_document(source):
    """Return the document and its validation errors. A deprecated field or value is an error."""
    document = graphql.parse(source)
    rules = [*graphql.specified_rules, graphql.NoDeprecatedCustomRule]
    return document, graphql.validate(load_schema(), document, rules)


def compute_requested_cost(document, variables, cost_model):
    """A scalar is free, an object costs 1, and a connection costs 2 and a multiple of its node."""

    def sum_selections(node):
        return sum(map(compute_cost, node.selection_set.selections))

    def compute_cost(node):
        if isinstance(node, graphql.InlineFragmentNode):
            return sum_selections(node)
        if not node.selection_set or node.name.value == "pageInfo":
            return 0
        for argument in node.arguments or ():
            if argument.name.value == "first":
                count = graphql.value_from_ast_untyped(argument.value, variables)
                return 2 + COST_MODELS[cost_model](count) * sum_selections(node)
        return 1 + sum_selections(node)

    (operation,) = document.definitions
    is_mutation = operation.operation == graphql.OperationType.MUTATION
    return MUTATION_COST * is_mutation + sum_selections(operation)


def compute_actual_cost(value, cost_model):
    """The same rules, applied to the objects that a response contains."""
    if isinstance(value, list):
        return sum(compute_actual_cost(item, cost_model) for item in value)
    if not isinstance(value, dict):
        return 0
    if "nodes" not in value:
        return 1 + compute_actual_cost(list(value.values()), cost_model)
    costs = [compute_actual_cost(node, cost_model) for node in value["nodes"]]
    if cost_model == "linear":
        return 2 + sum(costs)
    return 2 + COST_MODELS[cost_model](len(costs)) * max(costs, default=0)
