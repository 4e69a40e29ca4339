import random
import tempfile

import py7zr
import pytest
from hypothesis import given
from hypothesis import strategies as st

from packtrain.data.formats.stackexchange import answer_score
from packtrain.errors import BadInput
from packtrain.types import ask
from tests.data.reading import answer, dump, question, read, saved

POSTS = dump(question(1), answer(2, 1, 5), answer(3, 1, 0))


@pytest.mark.parametrize(
    ("votes", "accepted", "score"),
    [
        (-5, False, -1),
        (-1, True, -1),
        (0, False, 0),
        (0, True, 1),
        (1, False, 1),
        (2, False, 2),
        (4, False, 2),
        (5, True, 4),
    ],
)
def test_answer_score(votes, accepted, score):
    assert answer_score(votes, accepted) == score


def test_a_dump_is_joined_ranked_and_paired(tmp_path):
    posts = [
        answer(2, 1, 3),
        question(1, AcceptedAnswerId=4),
        answer(3, 1, 4),
        answer(4, 1, 2),
        answer(5, 99, 1),
    ]
    posts += [question(6), answer(7, 6, -2), question(8), {"Id": 9, "PostTypeId": 5}]
    (ranked, downvoted, unanswered), dropped, _ = read(saved(tmp_path, dump(*posts), "Posts.xml"))
    assert ranked.prompt == ask("Title 1\n\nWhy?")
    assert (ranked.best, set(ranked.pairs)) == (["a4"], {("a4", "a2"), ("a4", "a3")})
    assert (list(downvoted.answers), downvoted.best, unanswered.answers) == (["a7"], [], {})
    assert dropped == {"answer without its question": 1, "post that is neither question nor answer": 1}


def test_a_question_makes_at_most_ten_pairs_and_always_the_same(tmp_path):
    file = saved(tmp_path, dump(question(1), *(answer(id, 1, 2**id) for id in range(2, 8))), "Posts.xml")
    (first,), dropped, _ = read(file)
    assert len(first.pairs) == 10 and all(better > worse for better, worse in first.pairs)
    assert dropped == {"pair beyond the ten kept for its question": 5}
    assert read(file)[0] == [first]


def test_html_becomes_markdown(tmp_path):
    body = '<p>Use <code>a_b</code> &amp; <a href="http://x.test">this</a>:</p>'
    body += "<pre><code>if a &lt; b:\n    c *= 2\n</code></pre>"
    (only,), *_ = read(saved(tmp_path, dump(question(1), answer(2, 1, 1, body)), "Posts.xml"))
    assert only.best == ["Use `a_b` & [this](http://x.test):\n\n```\nif a < b:\n    c *= 2\n```"]


def test_a_power_stays_a_power_and_html_too_deep_to_convert_is_counted(tmp_path):
    posts = [answer(2, 1, 1, "10<sup>3</sup>"), answer(3, 1, 1, "a" + "<div>" * 5000 + "b")]
    questions, dropped, _ = read(saved(tmp_path, dump(*map(question, [1, *range(10, 40)]), *posts), "Posts.xml"))
    assert (questions[0].best, dropped) == (["10<sup>3</sup>"], {"post whose HTML cannot be converted whole": 1})


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(-3, 40)), max_size=12), st.integers())
def test_where_an_answer_lies_does_not_matter(tmp_path_factory, votes, seed):
    posts = [*map(question, range(1, 5)), *(answer(10 + at, *each) for at, each in enumerate(votes))]
    results = []
    for order in (posts, random.Random(seed).sample(posts, len(posts))):
        found = read(saved(tmp_path_factory.mktemp("dump"), dump(*order), "Posts.xml"))
        results.append(([(item.prompt, set(item.answers)) for item in found.records], found.dropped, found.counts))
    assert results[0] == results[1] and results[0][2]["answers"] == len(votes)


def archive(file, members, **options):
    with py7zr.SevenZipFile(file, "w", **options) as packed:
        for name, content in members.items():
            packed.writestr(content, name)
    return file


def test_an_archive_reads_as_its_posts_and_leaves_no_file(tmp_path, monkeypatch):
    members = {"Badges.xml": "<badges/>" * 999, "site/Posts.xml": POSTS, "Users.xml": "<users/>"}
    file, plain = archive(tmp_path / "site.7z", members), saved(tmp_path, POSTS, "Posts.xml")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert read(file) == read(plain)
    assert set(tmp_path.rglob("*")) == {file, plain}


def test_a_path_that_leads_out_of_an_archive_is_never_written(tmp_path, monkeypatch):
    monkeypatch.setattr(py7zr.py7zr, "check_archive_path", lambda _name: True)  # only to make the archive
    (tmp_path / "a/b").mkdir(parents=True)
    file = archive(tmp_path / "site.7z", {"../Posts.xml": POSTS})
    monkeypatch.undo()
    monkeypatch.chdir(tmp_path / "a/b")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "a/b"))
    with pytest.raises(BadInput, match="cannot be read"):
        read(file)
    assert not list(tmp_path.rglob("*.xml"))


def test_an_archive_that_cannot_be_used_says_why(tmp_path):
    whole = archive(tmp_path / "whole.7z", {"Posts.xml": POSTS}).read_bytes()
    files = {
        "should hold one Posts.xml": archive(tmp_path / "users.7z", {"Users.xml": "<users/>"}),
        "needs a password": archive(tmp_path / "locked.7z", {"Posts.xml": POSTS}, password="x"),
        "cut.7z cannot be read": saved(tmp_path, whole[:-20], "cut.7z"),
        "flipped.7z cannot be read": saved(tmp_path, whole[:60] + bytes([whole[60] ^ 1]) + whole[61:], "flipped.7z"),
    }
    for message, file in files.items():
        with pytest.raises(BadInput, match=message):
            read(file)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (POSTS[:-5], "broken XML"),
        ('<users><row Id="1"/></users>', "not a dump's posts"),
        ("<html><body>Not found</body></html>", "no <row> of posts"),
        ('<!DOCTYPE posts [<!ENTITY a "b">]><posts><row PostTypeId="1" Body="&a;"/></posts>', "has a DOCTYPE"),
        ('<!DOCTYPE posts [<!ENTITY a SYSTEM "other.xml">]><posts>&a;</posts>', "has a DOCTYPE"),
        ("<a>" * 300, "nested too deeply"),
        (dump(question(1), question(2, Score="many")), r"1 of 2 rows .* line 4 .post without"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_dump_is_refused(tmp_path, content, message):
    with pytest.raises(BadInput, match=message):
        read(saved(tmp_path, content, "Posts.xml"))
