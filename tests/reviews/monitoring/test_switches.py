import pytest
from django.contrib.auth.models import Group
from django.core.management import CommandError, call_command
from django.db import connections

from assistant.models import Card, Switch
from assistant.tools.registry import TOOLS
from reviews.monitoring import inventory
from reviews.monitoring.switches import set_switch
from tests.support.actions import as_staff, cancel_via_card, get_audit_rows
from tests.support.agent import build_call_step

PAGE = "/admin/assistant/switch/"


@pytest.fixture
def operator(support2, client_of):
    support2.groups.set(Group.objects.filter(name="Operators"))
    return client_of(support2)


def get_outcome_codes(turn):
    return [outcome["code"] for outcome in turn.outcomes]


def test_switch_disables_and_reenables_tool(agent, ada, operator, support2):
    step = build_call_step("preview_cancellation", numbers=["1042"])
    operator.post(PAGE, {"name": "preview_cancellation", "on": 0})
    assert get_outcome_codes(agent.say(ada, "cancel 1042", step)) == ["tool_off"]
    assert "preview_cancellation" not in [tool.name for tool in agent.contexts[0].tools]

    operator.post(PAGE, {"name": "preview_cancellation", "on": 1})
    assert get_outcome_codes(agent.say(ada, "cancel 1042", step)) == ["offered"]
    assert get_audit_rows("user_id", "arguments", "result", tool="set_switch") == [
        (support2.pk, {"name": "preview_cancellation"}, state) for state in ("off", "on")
    ]


def test_stopping_the_assistant_ends_a_turn_in_flight_and_leaves_my_orders(agent, ada, admin):
    web = connections["default"]

    def disable_assistant(_context):
        with agent.as_web(web):
            set_switch(name="assistant", on=False, actor=as_staff(admin))
        return build_call_step("preview_cancellation", numbers=["1042"])

    assert get_outcome_codes(agent.say(ada, "cancel 1042", disable_assistant)) == ["assistant_off"]
    assert not Card.objects.exists()
    assert get_outcome_codes(agent.say(ada, "hello?")) == ["assistant_off"]
    assert cancel_via_card(ada, 1042) == "cancelled"


def test_switch_requires_operator_and_valid_name(operator, auditor, client_of):
    assert b"Switch off" in operator.get(PAGE).content
    assert b"Switch off" not in client_of(auditor).get(PAGE).content
    assert client_of(auditor).post(PAGE, {"name": "assistant", "on": 0}).status_code == 403
    assert operator.post(PAGE, {"name": "refund_all", "on": 0}).status_code == 400
    assert operator.post(PAGE, {"name": "assistant"}).status_code == 400
    assert not Switch.objects.exists()


def test_the_inventory_lists_every_tool_and_the_live_grants(db, capsys):
    call_command("list_tools")
    output = capsys.readouterr().out

    assert all(f"| {name} |" in output for name in TOOLS)
    assert "| start_return | proposes | assistant_reader, assistant_writer | yes |" in output
    assert "| search_help | reads | assistant_writer | yes |" in output
    orders = next(
        r for r in inventory.list_privileges()["assistant_reader"] if r.table == "bookstore_order"
    )
    assert (orders.table, orders.verb, orders.row_security) == ("bookstore_order", "SELECT", True)
    assert "number" in orders.columns
    assert "address" not in orders.columns
    assert "live_token()" in orders.policies[0]


@pytest.mark.parametrize("privilege", ["UPDATE (status) ON bookstore_order", "SELECT ON auth_user"])
def test_inventory_reports_manual_grant(operator, superuser_sql, privilege):
    assert not operator.get(PAGE).context["has_excess_privileges"]
    superuser_sql.execute(f"GRANT {privilege} TO assistant_writer")
    try:
        assert operator.get(PAGE).context["has_excess_privileges"]
        with pytest.raises(CommandError, match="wider rights"):
            call_command("list_tools")
    finally:
        superuser_sql.execute(f"REVOKE {privilege} FROM assistant_writer")
