import pytest
from pydantic import ValidationError

from assistant.selection.orders import Selection, resolve_selection
from tests.support.snapshots import SAMPLE_ORDERS, build_order


def resolve_fields(focus=(), orders=SAMPLE_ORDERS, **fields):
    return resolve_selection(
        Selection(**fields), orders, focus, lambda order: order.status == "processing"
    )


def get_numbers(orders):
    return [order.number for order in orders]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"numbers": [502, "#466"]}, ["502", "466"]),
        ({"titles": ["KURK MANTOLU"]}, ["311"]),
        ({"titles": ["tutunamayanları"]}, ["502"]),
        ({"numbers": ["466"], "titles": ["Clean Code"]}, ["466"]),
        ({"which": "cheapest", "count": 2}, ["519", "311"]),
        ({"which": "oldest", "status": "processing"}, ["458"]),
        ({"which": "yesterday"}, ["502"]),
        ({"which": "all", "status": "shipped"}, ["401"]),
        (
            {"which": "all", "status": "processing", "except_which": "dearest"},
            ["519", "502", "470", "466"],
        ),
    ],
)
def test_unambiguous_selection_resolves_to_its_orders(fields, expected):
    resolution = resolve_fields(**fields)
    assert (get_numbers(resolution.orders), resolution.unclear, resolution.partial) == (
        expected,
        False,
        (),
    )


def test_it_and_them_resolve_to_the_focus():
    assert get_numbers(resolve_fields(["466"], which="it").orders) == ["466"]
    assert get_numbers(resolve_fields(["502", "466"], which="them").orders) == ["502", "466"]
    assert get_numbers(resolve_fields(["502", "466"], which="it").candidates) == ["502", "466"]


def test_it_is_missing_when_the_focus_is_not_an_own_order():
    resolution = resolve_fields(["999"], [build_order("1", "Emma")], which="it")
    assert (resolution.orders, resolution.missing) == ((), ("999",))


def test_empty_selection_is_unclear_unless_one_order_is_eligible():
    assert resolve_fields().unclear
    assert get_numbers(resolve_fields(orders=SAMPLE_ORDERS[-3:]).orders) == ["458"]
    assert resolve_fields(orders=SAMPLE_ORDERS[-3:], which="unclear").unclear


def test_tied_ranking_returns_the_tied_orders_as_candidates():
    orders = [
        build_order("1", "Emma"),
        build_order("2", "Ulysses"),
        build_order("3", "Beloved", total=900),
    ]
    resolution = resolve_fields(orders=orders, which="cheapest")
    assert (resolution.orders, get_numbers(resolution.candidates)) == ((), ["1", "2"])


def test_exact_title_outranks_a_longer_title():
    orders = [build_order("1", "Dune"), build_order("2", "Dune Messiah")]
    assert get_numbers(resolve_fields(orders=orders, titles=["dune"]).orders) == ["1"]


@pytest.mark.parametrize("exclusion", [{"except_numbers": ["999"]}, {"except_titles": ["Hamlet"]}])
def test_unmatched_exclusion_makes_the_selection_unclear(exclusion):
    resolution = resolve_fields(which="all", **exclusion)
    assert (resolution.orders, resolution.unclear) == ((), True)


def test_order_is_partial_unless_all_its_titles_are_selected():
    assert get_numbers(resolve_fields(titles=["Solaris"]).partial) == ["458"]
    assert resolve_fields(titles=["Solaris", "Dune", "Children of Dune"]).partial == ()


@pytest.mark.parametrize(
    "fields", [{"customer": 2}, {"numbers": ["1; drop"]}, {"numbers": ["1"] * 51}, {"count": 0}]
)
def test_malformed_selection_is_rejected(fields):
    with pytest.raises(ValidationError):
        Selection(**fields)
