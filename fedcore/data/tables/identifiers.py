"""Names of columns that identify a row or a person, and say nothing about its class."""

import re

from fedcore.data import names

_ID_WORD = re.compile(r"(?:^|[\W_])(?:id|uuid|guid)$|^id[\W_]|(?:编号|序号|账号|卡号|单号)$", re.I)
_ID_SUFFIX = re.compile(r"(?:[a-z]|[^\x00-\x7f])I[Dd]$")
_ID_WITHIN = re.compile(r"[\W_](?i:id)[\W_\d]|[a-z]I[Dd][A-Z_\d]")
_PARTY = "(?:customer|client|cust|user|account|member|patient|order|row|record|serial|card)"
_ID_KEY = re.compile(
    rf"{_PARTY}(?:id|no\.?|nr\.?|nbr|num|number|key|#)|index|no\.?|#|row\.?names"
    r"|kundennummer|客户号"
)
_PERSONAL = re.compile(
    rf"(?:first|last|full|given|family|middle|sur|vor|nach|contact|{_PARTY})?name"
    r"|email(?:address)?|(?:tele)?phone(?:number)?|mobilenumber|ssn|iban"
    r"|(?:客户)?姓名|名字|客户名称|手机号码?|电话(?:号码)?|身份证号?码?|邮箱"
)


def named_like_id(name: str) -> bool:
    return bool(
        _ID_WORD.search(name) or _ID_SUFFIX.search(name) or _ID_KEY.fullmatch(names.key(name))
    )


def mentions_id(name: str) -> bool:
    """Like SK_ID_CURR, but also like DAYS_ID_PUBLISH, so the values must decide."""
    return bool(_ID_WITHIN.search(name))


def named_like_contact(name: str) -> bool:
    return bool(_PERSONAL.fullmatch(names.key(name)))
