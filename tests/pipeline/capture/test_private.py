import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.capture.private import PrivateWords, public_turn, split_message
from pipeline.domain.turn import Call, RawTurn

REQUESTS = """
Don't remember this, but the lease ends in May.
The lease ends in May. Please don’t save this.
The lease ends in May (do not store this message)
Off the record: the lease ends in May
This is strictly off the record, the lease ends in May
Keep this out of your memory - the lease ends in May
I don't want you to remember what I'm about to say. The lease ends in May.
The lease ends in May but don't remember that
DONT REMEMBER THIS the lease ends in May
Could you not record this? The lease ends in May.
Please don't remember the date of the lease, it is May
Don't save or remember any of this: the lease ends in May
The lease ends in May. This shouldn't be remembered.
The lease ends in May; don't add it to your memory.
The lease ends in May. Forget I said that.
This is confidential, so don't save it: the lease ends in May
租约五月到期这个别记
别记这个，租约五月到期
租约五月到期，这条不要记下来。
请不要把这段话保存：租约五月到期
下面的内容不用记住：租约五月到期
租约五月到期，别写进记忆里
这个你别记啊 租约五月到期
私下说一句，租约五月到期
"""
OTHERS = """
I don't remember this function
I really don't remember this, what does it do?
Don't remember this function, who wrote it?
Why don't you remember this?
Users don't remember this.
Don't save this file yet
Don't save this, just print it
Don't store it in memory, stream it
Never store passwords in plain text
Read the id off the record and return it
Add a checkbox with the label "Don't remember this"
Don't forget this: we use pnpm
Remember this, we use pnpm
What does the `<private>` tag do?
我不记得这个函数了
别记错了，端口是8080
不要记录这个字段
不要保存这个文件
别忘了这个
识别记录
"""


@pytest.mark.parametrize("message", REQUESTS.strip().splitlines())
def test_a_message_that_asks_not_to_be_remembered_leaves_nothing(message):
    assert public_turn(RawTurn(request=message, result="Noted."), PrivateWords())[0] is None


@pytest.mark.parametrize("message", OTHERS.strip().splitlines())
def test_other_talk_of_remembering_and_saving_is_kept(message):
    turn = RawTurn(request=message, result="Noted.")
    assert public_turn(turn, PrivateWords())[0] == turn


@pytest.mark.parametrize(
    ("message", "public"),
    [
        ("a <PRIVATE>b\nc</Private > d", "a [private] d"),
        ("a <private>b", "a [private]"),
        ("a <private>b <private>c</private> d</private> e", "a [private] e"),
        ("b</private> e", "[private] e"),
    ],
)
def test_private_tags_hide_what_they_enclose(message, public):
    assert split_message(message).public == public


@given(*[st.lists(st.sampled_from(["<private>", "</private>", "a ", "\n", "<"])).map("".join)] * 2)
def test_what_directly_follows_an_opening_tag_is_never_public(before, after):
    assert "zebra" not in split_message(f"{before}<private>zebra{after}").public


@pytest.mark.parametrize(
    ("private", "repeat"),
    [
        ("the buyer is Globex", "GLOBEX's offer stands."),
        ("买家是星河科技", "星河的报价有效。"),
        ("pin 4821", "Use x4821."),
    ],
)
def test_answers_and_commands_lose_what_repeats_the_private_part_in_later_turns_too(private, repeat):
    calls = (Call("run", "make", repeat, failed=True),)
    first = RawTurn(request=f"Why is it slow? <private>{private}</private>", result=f"No cache. {repeat}", calls=calls)
    public, words = public_turn(first, PrivateWords())
    assert (public.result, public.calls) == ("No cache. [private]", (Call("run"),))
    later = RawTurn(request="Sum it up", result=f"{repeat}\nThe cache was off.")
    assert public_turn(later, words)[0].result == "[private]\nThe cache was off."
