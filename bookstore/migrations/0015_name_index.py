from django.db import migrations

# The expression must equal that of `bookstore.orders.account_search`.
USER_BY_NAME = r"""
CREATE INDEX user_by_name ON auth_user USING gin (
    array_remove(regexp_split_to_array(translate(lower(regexp_replace(
        normalize(first_name || ' ' || last_name, NFKD), '[\u0300-\u036f''’]', '', 'g'
    )), 'ı', 'i'), '[\s.,-]+'), '')
)
"""


class Migration(migrations.Migration):
    dependencies = [("bookstore", "0014_connectors")]
    operations = [migrations.RunSQL(USER_BY_NAME, "DROP INDEX user_by_name")]
