"""An auditor's day, on a month of data."""

import csv

from playwright.sync_api import expect

from audit.models import AuditEntry
from audit.sealing import seal_new_entries
from reviews.monitoring.days import aggregate_days
from tests.support.month import fill_month


def test_auditor_verifies_filters_exports_and_detects_tampering(open_page, users, superuser_sql):
    fill_month(superuser_sql, users, days=12)
    seal_new_entries()
    aggregate_days(seconds=600)
    page = open_page(users["auditor"])

    def open_tile(tile):
        page.goto("/admin/")
        page.locator(".tiles").get_by_role("link", name=tile).click()

    # Verify the trail and save the checkpoint.
    open_tile("Verification")
    page.get_by_role("button", name="Verify now").click()
    expect(page.get_by_role("heading", name="The trail is whole.")).to_be_visible()
    checkpoint = page.locator("#checkpoint").inner_text()

    # Check each agent's approval rate.
    open_tile("Dashboard")
    expect(page.get_by_role("img", name="Approval rate")).to_be_visible()
    expect(page.locator("#agents tbody th")).to_have_text(["support", "support2"])

    # Filter by one agent's approvals. A typo keeps the other filter values.
    open_tile("Audit trail")
    page.get_by_label("Agent").fill("suport2")
    page.get_by_label("Tool").select_option("approve_review")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_text("No account has this username")).to_be_visible()
    page.get_by_label("Agent").fill("support2")
    page.get_by_role("button", name="Filter").click()
    approvals = AuditEntry.objects.filter(approved_by__contains=[users["support2"].pk])
    rows = page.locator("#entries tbody tr")
    expect(rows).to_have_count(approvals.count())

    with page.expect_download() as download:
        page.get_by_role("button", name="CSV for Turkish Excel").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        exported = list(csv.DictReader(file, delimiter=";"))
    assert {int(row["entry"]) for row in exported} == set(approvals.values_list("pk", flat=True))

    # Trace the oldest refund that needed two agents.
    rows.filter(has_text=", support").last.get_by_role("link", name="7,200.00").click()
    expect(page.locator(".steps strong")).to_have_text(
        [
            "A card offered the cancellation",
            "Sent to support",
            "An agent took it up",
            "The first of two agents approved",
            "Approved",
            "The shop was told: Pay the refund",
            "Paid",
        ]
    )
    page.get_by_role("link", name="Approve a request").last.click()
    expect(page.get_by_text("Policy in force")).to_be_visible()
    entry = int(page.url.split("/")[-2])

    # The auditor's export is in the trail.
    page.goto("/admin/audit/auditentry/?agent=auditor")
    expect(rows.first).to_contain_text("Export the audit trail")

    # The auditor can read the assistant's privileges but cannot change a switch.
    open_tile("Tools and switches")
    expect(page.locator("#assistant_reader")).to_contain_text("bookstore_order")
    expect(page.get_by_role("button", name="Switch off")).to_have_count(0)

    # A database superuser tampers with the amount of that refund's entry.
    superuser_sql.execute("UPDATE audit_auditentry SET amount = 72 WHERE id = %s", [entry])
    open_tile("Verification")
    page.get_by_label("A checkpoint that you kept").fill(checkpoint)
    page.get_by_role("button", name="Verify now").click()
    expect(page.locator(".verdict li")).to_have_text([f"Entry {entry} was changed."])
    page.goto("/admin/")
    expect(page.locator(".tiles")).to_contain_text("The trail is not whole.")
