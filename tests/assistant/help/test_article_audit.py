import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from assistant.models import HelpArticle
from tests.support.actions import get_audit_rows

PATH = "/admin/assistant/helparticle/"


@pytest.mark.parametrize("is_bulk_delete", [False, True])
def test_edits_in_admin_are_audited(admin, client_of, is_bulk_delete):
    client, form = client_of(admin), {"title": "T", "slug": "t", "language": "en", "body": "B"}
    client.post(f"{PATH}add/", form)
    pk = HelpArticle.objects.get().pk
    for _repeat in range(2):
        client.post(f"{PATH}{pk}/change/", form | {"body": "Longer", "published": True})
    deletion = {"action": "delete_selected", "_selected_action": pk, "post": "yes"}
    client.post(PATH if is_bulk_delete else f"{PATH}{pk}/delete/", deletion)

    article = {"article": pk, "slug": "t", "language": "en", "published": True, "body_length": 6}
    assert get_audit_rows("result", "arguments", tool="change_article", user_id=admin.pk) == [
        ("created", article | {"published": False, "body_length": 1}),
        ("updated", article | {"changed": ["body", "published"]}),
        ("deleted", article),
    ]


def test_imports_are_audited(admin, client_of, tmp_path):
    files = [SimpleUploadedFile(name, b"We ship daily.") for name in ("a.txt", "b.txt")]
    client_of(admin).post(f"{PATH}upload/", {"files": files, "language": "en"})
    (file := tmp_path / "b.txt").write_text("We ship weekly.")
    call_command("import_help", file, "--language=en")

    assert get_audit_rows("source", "result", "arguments__slug") == [
        *(("staff", "created", "a"), ("staff", "created", "b"), ("system", "updated", "b"))
    ]
