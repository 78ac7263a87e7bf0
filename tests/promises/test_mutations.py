"""Runs one mutation for each promise, and checks that the others still apply."""

import pytest

from tests.promises.mutations import MUTATIONS, assert_tests_pass_unmutated, run_mutation

CI_MUTATIONS = [
    next(mutation for mutation in MUTATIONS if mutation.promise == promise)
    for promise in range(1, 8)
]


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda mutation: mutation.guard)
def test_mutation_matches_the_source_and_names_an_existing_test(mutation):
    source = mutation.mutate_source()
    if mutation.path.endswith(".py"):
        compile(source, mutation.path, "exec")
    assert mutation.find_node_id()


def test_named_tests_pass_without_mutations(pytestconfig):
    assert_tests_pass_unmutated(CI_MUTATIONS, pytestconfig.initial_environment)


@pytest.mark.parametrize("mutation", CI_MUTATIONS, ids=lambda mutation: str(mutation.promise))
def test_named_test_fails_with_its_mutation(mutation, pytestconfig):
    killed, output = run_mutation(mutation, pytestconfig.initial_environment)
    assert killed, output
