"""Turns come with what came of them, lessons stand for their turns, and entries can be acted on."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from pipeline.domain.records import Cues, Source
from pipeline.recall.excerpt import excerpt
from pipeline.text import text_length
from tests.support.caches import Store, fact, lesson, talk

OTHERS = [fact("The logo is drawn in Figma."), fact("发票每月五号寄出。")]
SYMPTOM = "导出的 CSV 用 Excel 打开全是乱码"
KAFKA = ("try Kafka for the order events on a throwaway branch", "Order events now go through a Kafka topic.")


@pytest.mark.parametrize("prompt", ["ok do it", "改吧", "yup", "继续"])
def test_a_bare_go_ahead_brings_nothing(models, prompt):
    store = Store(models, *talk((prompt, "I rewrote the importer, and its tests pass.")), fact(f"{prompt} 改"))
    assert store.given(prompt, previous="Shall I rename it?") == []


def test_a_prompt_matches_a_lesson_s_cues(models):
    cued = lesson("Amounts are integer cents.", cues=Cues(requests=("add a discount or a price field",)))
    assert Store(models, cued, *OTHERS).given("add a discount field to the gift card") == [cued.id]


def test_a_turn_that_a_model_has_read_is_given_only_when_the_past_is_asked_about(models):
    (read,) = talk(("Renew the TLS certificate on staging.", "Ran certbot renew."), distilled=True)
    store = Store(models, read, *OTHERS)
    assert store.given("Renew the TLS certificate on staging") == []
    assert store.given("How did we renew the TLS certificate on staging?") == [read.id]


def test_a_turn_comes_with_the_words_that_reversed_it(models):
    store = Store(models, *talk(KAFKA, ("meh, scrap it, we'll poll a table", "Removed it. A worker polls the outbox.")))
    assert "scrap it, we'll poll a table" in store.recall("what do we use for the order events?").text


def test_a_symptom_brings_the_fix_that_worked_after_those_that_did_not(models):
    turns = talk(
        (SYMPTOM, "我把编码改成了 GBK。"),
        ("不行，还是乱码", "我加上了 charset 响应头。"),
        ("没用", "原因是文件缺少 BOM，要改成 utf-8-sig 吗？"),
        ("改吧", "已改成 `utf-8-sig`，Excel 显示正常。"),
    )
    text = Store(models, *turns, *OTHERS).recall(SYMPTOM).text
    places = [
        text.index(said) for said in (SYMPTOM, "GBK", "不行", "charset", "没用", "缺少 BOM", "已改成 `utf-8-sig`")
    ]
    assert places == sorted(places)


@pytest.mark.parametrize("task", ["Wrong password should show a toast.", "Don't show the error page to guests."])
def test_a_next_task_that_sounds_like_a_rejection_hides_no_fix(models, task):
    fix = "The login form submits twice on Enter", "I removed the second onSubmit handler."
    store = Store(models, *talk(fix, (task, "Done, in auth.ts.")), *OTHERS)
    assert fix[1] in store.recall("the login form submits twice on Enter again").text


def test_the_turn_of_a_replaced_lesson_leads_to_what_holds_now(models):
    (old_turn,) = talk(KAFKA, distilled=True)
    new = lesson("A worker polls the outbox table.", "decision")
    old = lesson("Events use Kafka.", sources=(Source.of("earlier", 1),), state="superseded", superseded_by=new.id)
    store = Store(models, old_turn, old, new, *OTHERS)
    assert store.given("did we try Kafka for the order events?") == [new.id]
    assert store.search("Kafka order events")[0].memory == old_turn


@pytest.mark.parametrize(("only", "label"), [("branch", "only on branch try-vite"), ("apps/web", "only in apps/web")])
def test_an_exception_says_where_it_holds_and_comes_with_the_general_lesson(models, only, label):
    general = lesson("The bundler is Webpack.")
    local = lesson("We switched to Vite.", only=only, branch="try-vite", related=(general.id,))
    for prompt in ("Is the bundler Webpack?", "Have we switched to Vite?"):
        text = Store(models, general, local, *OTHERS).recall(prompt, branch="main").text
        assert f"{label}] We switched to Vite." in text
        assert "] The bundler is Webpack." in text


def test_scheduled_turns_do_not_push_out_the_real_fix(models):
    check = "Check whether the nightly backup job is healthy."
    runs = [talk((check, f"Checked {n} archives at 02:{n}. ALL_CLEAR"), session=f"run {n}")[0] for n in range(25)]
    (fix,) = talk(
        ("The nightly backup job fails.", "The disk was full of old dumps. I added `find -mtime +7 -delete`.")
    )
    store = Store(models, replace(fix, said_at=runs[0].said_at), *runs, *OTHERS)
    assert fix.id in store.given("the nightly backup job is not healthy, it fails")


def test_an_excerpt_keeps_code_whole_and_drops_decoration():
    text = (
        "## ✅ **Fixed!**\nPerfect! Run `make a. b` first. " + "Filler goes here. " * 3 + "\n```sh\ncd web\nmake\n```"
    )
    assert excerpt(text, (), 50) == "Run `make a. b` first. \n```\ncd web\nmake\n```"


@settings(derandomize=True, max_examples=200)
@given(
    st.lists(st.sampled_from(["word ", "句子。", ". ", "`a b. c` ", "\n", "\n```\nx\ny\n```\n"])), st.integers(20, 90)
)
def test_an_excerpt_keeps_to_its_length_and_cuts_no_code(pieces, most):
    short = excerpt("".join(pieces), (), most)
    assert text_length(short) <= most + 2 * short.count("```")
    assert short.count("`") % 2 == 0
