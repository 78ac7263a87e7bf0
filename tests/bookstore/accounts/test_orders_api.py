import pytest
from django.core.management import call_command


def test_list_returns_only_own_orders(ada, client_of):
    results = client_of(ada).get("/api/v1/orders/").json()["results"]
    assert [order["number"] for order in results] == ["1047", "1046", "1045", "1044", "1042"]
    assert (results[0]["status"], results[0]["total"]) == ("processing", "390.00")
    assert "address" not in results[0]


def test_foreign_order_is_indistinguishable_from_missing(ada, client_of):
    own, foreign, missing = (client_of(ada).get(f"/api/v1/orders/{n}/") for n in (1042, 1043, 9))
    assert own.json()["lines"][0]["title"] == "Refactoring"
    assert (foreign.status_code, foreign.json()["code"]) == (404, "not_found")
    assert foreign.content == missing.content


@pytest.mark.parametrize("number", ["%00", "a/b", "%27", "9" * 500])
def test_malformed_number_is_not_found(ada, client_of, number):
    assert client_of(ada).get(f"/api/v1/orders/{number}/").status_code == 404


def test_staff_are_forbidden(support, client_of):
    response = client_of(support).get("/api/v1/orders/")
    assert (response.status_code, response.json()["code"]) == (403, "not_a_customer")


def test_schema_is_valid_and_public(db, client, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", file=str(tmp_path / "schema"))
    assert "/api/v1/orders/{number}/" in client.get("/api/v1/schema/").json()["paths"]
