"""Predicates on the names of columns and arrays."""

import re
import unicodedata
from functools import lru_cache


def _to_set(words: str) -> set[str]:
    return {word.replace("_", " ") for word in words.split()}


INDEX_NAME = "Unnamed: 0"  # The name that pandas gives an unnamed index on reading.
# Words that mean ground truth alone or together, as in true_class, but not in travel_class.
_TRUTH_WORDS = _to_set(
    "label labels lbl labs class classes target targets cluster gnd gt truth truelabel classlabel "
    "groundtruth species"
)
_TRUTH_QUALIFIERS = _to_set("true ground gold actual known correct")
# Words for classes that are as often the name of a feature.
_CLASS_WORDS = _to_set("y category group variety digit diagnosis outcome")
_ID_ENDINGS = _to_set("id ids uuid guid")
_ID_NAMES = _to_set(
    "index idx row rownames row_names rowid key no nr # name names sample file files filename "
    "filenames file_name path paths"
)
_NUMBER_ENDINGS = _to_set("no nr num number nummer # key ref reference")
# What has a number of its own, as in customer_no.
_ENTITIES = _to_set(
    "customer cust client user member account acct patient subject student employee order invoice "
    "transaction ticket serial case record policy card phone telephone mobile passport"
)
_ENTITY_NUMBER = re.compile(f"({'|'.join(_ENTITIES)})({'|'.join(_NUMBER_ENDINGS)}|id)")
_PERSONAL_NAMES = _to_set(
    "first_name last_name full_name customer_name firstname lastname surname username ssn"
)
_PERSONAL_ENDINGS = _to_set("name address phone telephone")
_POSTCODE = re.compile(r"(?<!per )\b(zip5?|plz|postal|(zip|post|postal|pin) ?code)$")
_REGION_WORDS = _to_set("region country continent territory market")
# What many samples share, so that its number or id is a category, as in store_id.
_CODED_NAMES = _REGION_WORDS | _to_set(
    "store shop branch outlet warehouse district state county city department dept category type "
    "group segment product brand plan"
)
_CODE_ENDINGS = _to_set("code sku type category")
_DATE_WORDS = _to_set(
    "date datetime timestamp dob birthday birthdate datum fecha created updated joined signup"
)
_TEXT_WORDS = _to_set(
    "text note notes comment comments description review message feedback title subject body "
    "summary content query sentence document abstract"
)
_SAMPLES_NAMES = _to_set("x fea data features samples images embeddings vectors")
_FEATURE_WORDS = _to_set("feature col column var variable gene channel band")
_SPLIT_NAMES = _to_set("train test val valid validation")


def normalize_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


@lru_cache(maxsize=256)  # Several predicates test each name in turn.
def _split_words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _ends_with(name: str, endings: set[str]) -> bool:
    return not endings.isdisjoint(_split_words(name)[-1:])


def _has_word(name: str, words: set[str]) -> bool:
    return not words.isdisjoint(_split_words(name))


def _is_one_of(name: str, phrases: set[str]) -> bool:
    return " ".join(_split_words(name)) in phrases


def _split_label_words(name: str) -> list[str]:
    words = [word for word in _split_words(name) if word not in _SPLIT_NAMES]
    has_suffix = len(words) > 1 and words[-1] in {"id", "ids", "idx", "name"}  # As in class_id.
    return words[:-1] if has_suffix else words


def is_split_name(name: str) -> bool:
    return name.lower() in _SPLIT_NAMES


def is_label_name(name: str) -> bool:
    """Whether a column with this name is ground truth."""
    words = _split_label_words(name)
    subjects = set(words) - _TRUTH_QUALIFIERS
    allowed = _TRUTH_WORDS if subjects == set(words) else _TRUTH_WORDS | _CLASS_WORDS
    return bool(subjects) and (subjects <= allowed or words[-1] in ("label", "labels"))


def suggests_label(name: str) -> bool:
    """Whether an array with this name, which cannot be a feature, holds classes."""
    words = _split_label_words(name)
    has_ending = not (_TRUTH_WORDS | {"category"}).isdisjoint(words[-1:])
    return is_label_name(name) or has_ending or " ".join(words) in _CLASS_WORDS


def is_index_name(name: str) -> bool:
    """Whether `name` is what pandas or R call the index that they write beside the data."""
    return bool(re.fullmatch(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|\.\.\.1", name))


def is_id_name(name: str) -> bool:
    return _ends_with(name, _ID_ENDINGS)


def suggests_id(name: str) -> bool:
    return is_id_name(name) or is_index_name(name) or _is_one_of(name, _ID_NAMES)


def _is_entity_number(name: str) -> bool:
    """Whether the name is like customer_no or userid."""
    return _ENTITY_NUMBER.fullmatch("".join(_split_words(name))) is not None


def rank_id_name(name: str) -> int:
    """Return the rank, from 0, of an identifier column as the source of the sample ids."""
    is_key = is_id_name(name) or _is_entity_number(name)
    is_name = suggests_id(name) and not is_index_name(name)
    return [name.lower() == "id", is_key, is_name, is_index_name(name), True].index(True)


def is_certain_id_name(name: str) -> bool:
    """Whether a column with this name is an identifier even if its values repeat."""
    is_key = (is_id_name(name) and not is_code_name(name)) or _is_entity_number(name)
    return is_key or is_index_name(name) or _is_one_of(name, _PERSONAL_NAMES)


def may_be_id_name(name: str) -> bool:
    """Whether a column with this name is an identifier if its values differ."""
    has_ending = _ends_with(name, _NUMBER_ENDINGS | _PERSONAL_ENDINGS)
    return has_ending or suggests_id(name) or is_certain_id_name(name)


def is_postcode_name(name: str) -> bool:
    return _POSTCODE.search(" ".join(_split_words(name))) is not None


def is_code_name(name: str) -> bool:
    """Whether integers under this name are codes of categories."""
    *qualifiers, last = _split_words(name) or [""]
    if not {"of", "per", "by", "in"}.isdisjoint(qualifiers):  # As in lines_of_code.
        return False
    if last in _ID_ENDINGS | _NUMBER_ENDINGS:
        return not _CODED_NAMES.isdisjoint(qualifiers[-1:])
    return last in _CODE_ENDINGS or (last in _CODED_NAMES and not qualifiers)


def is_region_name(name: str) -> bool:
    return _has_word(name, _REGION_WORDS)


def is_date_name(name: str) -> bool:
    is_total = _split_words(name)[-2:] == ("to", "date")  # As in spend_to_date.
    is_event = name.lower().endswith(("ed_at", "ed_on"))
    return (_has_word(name, _DATE_WORDS) and not is_total) or is_event


def is_text_name(name: str) -> bool:
    return _ends_with(name, _TEXT_WORDS)


def suggests_type(name: str) -> bool:
    """Whether integers under this name may be something other than a quantity."""
    return may_be_id_name(name) or is_code_name(name) or is_postcode_name(name)


def describes_features(path: str) -> bool:
    """Whether an array has a value for each feature, as `gene_labels` has."""
    return _has_word(path, _FEATURE_WORDS)


def is_samples_name(name: str) -> bool:
    return name.lower() in _SAMPLES_NAMES
