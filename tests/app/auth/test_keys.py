from app.auth import keys
from app.settings import Settings


def test_cookie_is_invalid_after_expiry_tampering_or_key_removal():
    old, new = Settings(api_keys="lab:old,lab:new").api_keys
    cookie = keys.make_cookie(old, seconds=60)
    assert keys.find_by_cookie([old, new], cookie) == old
    assert keys.find_by_cookie([new], cookie) is None
    assert keys.find_by_cookie([old], "9" + cookie) is None
    assert keys.find_by_cookie([old], keys.make_cookie(old, seconds=-1)) is None
