"""What is safe to show of a URL, and to send to one."""

import re
from ipaddress import ip_address

SECRET_REMOVED = "#secret-not-stored"
"""Ends a stored URL that lost a password or a query. Without them it might name another file."""
_PASSWORD = re.compile(r"(?<=://)[^/\s?#]*@")
_QUERY = re.compile(r"(://[^\s?#]*)[?#]\S*?(?=[.,:;'\")]*(?:\s|$))")


def without_secrets(text: str) -> str:
    """The text with every URL's user, password and query taken out."""
    return _QUERY.sub(r"\1", _PASSWORD.sub("", text)) if "://" in text else text


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
