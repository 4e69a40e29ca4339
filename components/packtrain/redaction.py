"""Finding the secrets in a URI: a login before the host, or a query such as a signature."""

import re

WEB = ("http", "https")
PLACEHOLDER = re.compile(r"hidden-\d+@|\?hidden-\d+")

_TOKEN_BEFORE_HOST = (*WEB, "s3", "s3a", "gs", "gcs", "hf")  # in other schemes, that is a user's or container's name
# Any other parameter is taken for a secret, since each service names its own.
_PUBLIC_KEYS = {"alt", "dl", "download", "export", "format", "gid", "inline", "output", "raw", "ref", "v", "versionid"}
_PUNCTUATION = ".,:;)"


def _pattern(end: str) -> re.Pattern[str]:
    # An AWS secret key may hold slashes. Elsewhere a colon may also begin a port.
    not_a_port = rf"(?:(?<=s3://)|(?<=s3a://)|(?![^/:]*:\d*(?:[/?#{end}]|$)))"
    login = rf"[^/?#{end}]*@|(?!arn:){not_a_port}[^/?#:{end}]*:(?!:)[^@{end}]*@"
    return re.compile(
        rf"(?<![\w+])(?P<scheme>[\w+]+)://(?P<login>{login})?(?P<place>[^?#{end}]*)(?P<query>[?#][^{end}]*)?"
    )


URI, _URI_IN_TEXT = _pattern(r"\0"), _pattern(r"\s\"`")


def secrets_in(uri: re.Match[str]) -> tuple[str, str]:
    """Give the login and the query, each empty unless it is a secret."""
    scheme, login, _, query = uri.groups("")
    scheme, bare_query = scheme.lower(), query.rstrip(_PUNCTUATION + "'")
    keys = {pair.partition("=")[0].lower() for pair in re.split("[&#]", bare_query[1:]) if pair}
    is_query = "=" in query or (scheme in WEB and query.startswith("?"))  # or else a glob, or part of a name
    secret_login = (":" in login or scheme in _TOKEN_BEFORE_HOST) and not PLACEHOLDER.fullmatch(login)
    secret_query = is_query and keys - _PUBLIC_KEYS and not PLACEHOLDER.fullmatch(bare_query)
    return login if secret_login else "", query if secret_query else ""


def has_secret(uri: str) -> bool:
    in_a_link = any(any(secrets_in(found)) for link in uri.split("::") for found in URI.finditer(link))
    return in_a_link or any(secrets_in(found)[0] for found in URI.finditer(uri))  # a password may hold `::`


def redact(text: str) -> str:
    """Blank out the secrets of every URI in a message."""

    def redacted(uri: re.Match[str]) -> str:
        login, query = secrets_in(uri)
        punctuation = query[len(query.rstrip(_PUNCTUATION + "'")) :]
        return replaced(uri, login and "***@", query and f"?***{punctuation}")

    return "::".join(_URI_IN_TEXT.sub(redacted, link) for link in re.split(r"::(?=[\w+]+://)", text))


def replaced(uri: re.Match[str], login: str, query: str) -> str:
    """Rebuild the URI with each of those that is not empty."""
    return f"{uri['scheme']}://{login or uri['login'] or ''}{uri['place']}{query or uri['query'] or ''}"
