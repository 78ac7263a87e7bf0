"""Finds accounts by username, e-mail address or name, each through an index."""

from django.contrib.auth.models import User
from django.db.models import BooleanField, Q, QuerySet, Value
from django.db.models.expressions import RawSQL
from django.db.models.functions import Lower
from django.db.models.lookups import Exact

MAX_ACCOUNTS = 1000
# The words of a name, in lower case and without accents, so that İ, I, ı and i are one letter.
# It is the expression of the index `user_by_name`.
NAME_WORDS_SQL = r"""
    array_remove(regexp_split_to_array(translate(lower(regexp_replace(
        normalize({}, NFKD), '[\u0300-\u036f''’]', '', 'g'
    )), 'ı', 'i'), '[\s.,-]+'), '')
"""
STORED_WORDS_SQL = NAME_WORDS_SQL.format("first_name || ' ' || last_name")
HAS_WORDS_SQL = f"{STORED_WORDS_SQL} @> {NAME_WORDS_SQL.format('%s')}"


def find_account_ids(term: str) -> list[int]:
    """Return at most MAX_ACCOUNTS ids."""
    return list(filter_accounts(term).values_list("pk", flat=True)[:MAX_ACCOUNTS])


def filter_accounts(term: str) -> QuerySet[User]:
    """A name matches if it has every word of `term`, in any order."""
    condition = Q(username=term) | Q(Exact(Lower("email"), Lower(Value(term))))
    # Every name contains an empty list of words.
    if any(map(str.isalpha, term)):
        condition |= Q(RawSQL(HAS_WORDS_SQL, [term], BooleanField()))
    return User.objects.filter(condition)
