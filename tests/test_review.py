"""`mlseg review`."""

import base64
import io
import json
import re
import shutil

import numpy as np
import pytest
import soundfile
from browser import browser

from mlseg.formats.textgrid import read_textgrid, write_textgrid
from mlseg.report.doubts import _unchanged

ODD_WORDS = [
    "</script><script>document.title='run'</script>",
    "<img/src=x>",
    "<!--",
    '"&amp;',
    "\u05e9\u05dc\u05d5\u05dd",
]
RATE = 16000


def data_of(page):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page.read_text("utf-8"))[1])


def sound_of(clip):
    return soundfile.read(io.BytesIO(base64.b64decode(clip["sound"])))[0]


def tones(folder, count, channels=1):
    """A word every two seconds: a tone of 0.4 s whose frequency says which it is. The fourth is four times as long.

    With two channels, the speakers Ana and Luis take turns, each on their own.
    """
    folder.mkdir(exist_ok=True)
    samples, tiers = np.random.default_rng(0).normal(0, 1e-4, (2 * count * RATE, channels)), {}
    for number in range(count):
        start, length, side = 2 * number + 0.25, 1.6 if number == 3 else 0.4, number % channels
        times = np.arange(round(length * RATE))
        samples[round(start * RATE) + times, side] += 0.3 * np.sin(2 * np.pi * (1000 + 20 * number) * times / RATE)
        name, word = ("Ana", "Luis")[side], ODD_WORDS[number] if number < len(ODD_WORDS) else f"w{number}"
        tiers.setdefault(f"{name} - words", []).append((start, start + length, word))
        phones = (start, start + length / 2, "a"), (start + length / 2, start + length, "i")
        tiers.setdefault(f"{name} - phones", []).extend(phones)
    soundfile.write(folder / "talk.wav", samples, RATE)
    write_textgrid(folder / "talk.TextGrid", 2 * count, tiers)
    return folder


@pytest.fixture
def aligned(run, trained, tmp_path):
    """Four recordings, of which the last has the wrong transcript."""
    (recordings := tmp_path / "recordings").mkdir()
    audio = dict(line.split(maxsplit=1) for line in (trained / "test/wav.scp").read_text().splitlines())
    for number, line in enumerate((trained / "test/text").read_text().splitlines()[:4]):
        key, *words = line.split()
        shutil.copy(audio[key], recordings / f"r{number}.wav")
        wrong = ["SIX" if word != "SIX" else "ONE" for word in words]
        (recordings / f"r{number}.txt").write_text(" ".join(wrong if number == 3 else words))
    run("align", recordings, trained / "model", tmp_path / "aligned")
    return tmp_path / "aligned"


def test_the_worst_come_first_until_they_are_corrected(run, aligned, tmp_path):
    def places(*arguments):
        run("review", *arguments, page := tmp_path / f"{len(arguments)}.html")
        data = data_of(page)
        return [place | {"recording": data["clips"][place["clip"]]["recording"]} for place in data["places"]]

    before = places(aligned)
    assert (before[0]["recording"], before[0]["kind"]) == ("r3", "suspect")
    judged = [place["confidence"] for place in before if place["confidence"] is not None]  # a filler has none
    assert before[1]["recording"] == "r3" and before[1]["confidence"] < judged[-1]
    assert "corrected" not in {place["kind"] for place in before}
    assert places(tmp_path / "recordings", "--textgrids", aligned / "textgrids") == before

    # In one TextGrid every word is relabelled, and in another a boundary between two phones is moved.
    duration, tiers = read_textgrid(grid := aligned / "textgrids/r3.TextGrid")
    write_textgrid(grid, duration, tiers | {"words": [(start, end, "mended") for start, end, _ in tiers["words"]]})
    duration, moved = read_textgrid(grid := aligned / "textgrids/r0.TextGrid")
    word = max(moved["words"], key=lambda word: word[1] - word[0])
    at = [start for start, _, _ in moved["phones"]].index(word[0])
    (start, edge, first), (_, end, second) = moved["phones"][at : at + 2]
    moved["phones"][at : at + 2] = (start, edge + 0.004, first), (edge + 0.004, end, second)
    write_textgrid(grid, duration, moved)
    after, count = places(aligned), len(tiers["words"]) + 1
    assert [place["kind"] == "corrected" for place in after] == [False] * (len(after) - count) + [True] * count
    assert sorted(place["words"][1] for place in after[-count:]) == [word[2], *["mended"] * (count - 1)]
    assert all(place["confidence"] is None for place in after[-count:])
    assert not any(place["kind"] == "suspect" and place["words"][1] == "mended" for place in after)


def test_words_that_were_not_heard_are_shown_at_their_place(run, aligned, tmp_path):
    _, end, word = read_textgrid(aligned / "textgrids/r0.TextGrid").tiers["words"][0]
    row = f"r0,recordings,{end:.2f},{end:.2f},0.0,these words were not heard,'=so well"
    (aligned / "suspects.csv").write_text(f"recording,speaker,start,end,confidence,problem,text\n{row}\n")
    run("review", aligned, page := tmp_path / "page.html")
    assert data_of(page)["places"][0]["words"][:2] == [word, "=so well"]


def test_times_that_were_only_rounded_are_no_corrections(run, aligned, tmp_path):
    """ELAN keeps whole milliseconds, and no confidences."""

    def words():
        run("review", aligned, page := tmp_path / "page.html")
        return sorted((each["words"], each["kind"], each["confidence"]) for each in data_of(page)["places"])

    before = words()
    for grid in aligned.glob("textgrids/*.TextGrid"):
        duration, tiers = read_textgrid(grid)
        rounded = {
            name: [(round(a, 3), round(b, 3), text) for a, b, text in tiers[name]] for name in ("words", "phones")
        }
        write_textgrid(grid, duration, rounded)
    assert words() == [(text, kind, pytest.approx(score, abs=0.011)) for text, kind, score in before]


def test_a_long_recording_gives_a_small_page_with_each_speakers_own_sound(run, tmp_path):
    run("review", tones(tmp_path / "talk", 100, channels=2), page := tmp_path / "page.html", "--minutes", 0.25)
    data = data_of(page)
    assert 10 < sum(len(sound_of(clip)) for clip in data["clips"]) / RATE <= 15 and " of 100." in page.read_text()
    assert data["places"][0]["words"][1] == ODD_WORDS[3] and "800 ms, but usually 200" in data["places"][0]["reason"]
    for place in data["places"]:
        clip = data["clips"][place["clip"]]
        first, last = (round((time - clip["start"]) * RATE) for time in place["span"])
        power = sound_of(clip) ** 2
        spectrum = abs(np.fft.rfft(sound_of(clip)[first:last], RATE))
        assert spectrum.argmax() == 1000 + 20 * (place["span"][0] // 2)
        assert power[first - 16 : first].sum() + power[last : last + 16].sum() < 1e-3 * power[first : first + 16].sum()


def test_an_unknown_word_is_doubtful_but_a_note_is_not(run, tmp_path):
    duration, tiers = read_textgrid(grid := tones(tmp_path / "talk", 8) / "talk.TextGrid")
    for number, word in ((7, "[laughs]"), (6, "Nguyen")):
        tiers["Ana - words"][number] = (*(span := tiers["Ana - words"][number][:2]), word)
        tiers["Ana - phones"][2 * number : 2 * number + 2] = [(*span, "spn")]
    write_textgrid(grid, duration, tiers)
    page = tmp_path / "page.html"
    assert run("review", grid, page).stdout == f"{page}\n"
    reasons = [(place["words"][1], place["reason"]) for place in data_of(page)["places"]]
    assert reasons[0] == ("Nguyen", "its pronunciation is unknown") and ("[laughs]", "") in reasons[2:]


def test_in_a_browser_a_click_plays_the_token_and_shows_it(run, peer, tmp_path):
    run("review", tones(tmp_path / "<i>talk", 8), path := tmp_path / "page.html")
    spy = """window.played = []; const start = AudioBufferSourceNode.prototype.start;
        AudioBufferSourceNode.prototype.start = function (when, offset, length) {
            const samples = this.buffer.getChannelData(0).subarray(offset * 16000, (offset + length) * 16000);
            const crossings = samples.filter((value, at) => value > 0 && samples[at - 1] <= 0).length;
            played.push([length, crossings / length]);
            start.call(this, when, offset, length);
        }"""
    darkest = """(() => {
        const canvas = document.querySelector('canvas'), column = 0.52 * canvas.width + 28;
        const { data } = canvas.getContext('2d').getImageData(column, 50, 1, canvas.height - 75);
        const inks = data.filter((_, at) => at % 4 === 3), { x, y } = canvas.getBoundingClientRect();
        return { x: x + column, y: y + 50 + inks.indexOf(Math.max(...inks)) };
    })()"""
    with browser(peer("chromium"), tmp_path / "profile") as page:
        page.open(path)
        page.evaluate(spy)
        words = page.evaluate("[...document.querySelectorAll('#places b')].map(each => each.textContent)")
        assert sorted(words) == sorted([*ODD_WORDS, "w5", "w6", "w7"])
        page.click("#tracks")
        page.click(f"#places tr:nth-child({words.index('w6') + 1})")
        page.wait_for("played.length === 1")
        assert page.evaluate("document.querySelector('#heading b').textContent") == "w6"
        page.call("Input.dispatchMouseEvent", type="mouseMoved", **page.evaluate(darkest))
        page.wait_for("document.querySelector('output').value")
        time, hertz = map(float, re.findall(r"[\d.]+", page.evaluate("document.querySelector('output').value")))
        assert 12.25 < time < 12.65 and hertz == pytest.approx(1120, abs=70)
        page.click(".phones .chosen")
        page.press("ArrowUp")
        page.wait_for("played.length === 3")
        above = page.evaluate("Number(document.querySelector('#file').textContent.match(/from ([\\d.]+)/)[1])")
        assert page.evaluate("played")[:2] == [pytest.approx(each, rel=0.01) for each in ([0.4, 1120], [0.2, 1120])]
        assert page.evaluate("played[2][1]") == pytest.approx(1000 + 20 * (above // 2), abs=5) and above != 12.25

        page.click("#places tr")  # the long word, whose clip goes on to the next
        page.wait_for("played.length === 4")
        where = "document.querySelector('.words .chosen').offsetLeft"
        at_first = page.evaluate(where)
        page.press("ArrowRight")
        assert page.evaluate(where) < at_first - 100

        page.click("#search")
        page.call("Input.insertText", text="<IMG")
        assert page.evaluate("document.querySelectorAll('#places tr:not([hidden])').length") == 1
        page.press("ArrowDown")
        page.wait_for("played.length === 5")
        assert page.evaluate("document.querySelector('.words .chosen').textContent") == ODD_WORDS[1]
        assert page.evaluate("[document.title, document.querySelectorAll('img, i').length]") == [
            "mlseg review: <i>talk",
            0,
        ]
        assert [event["request"]["url"] for event in page.heard("Network.requestWillBeSent")] == [path.as_uri()]
        assert not page.heard("Runtime.exceptionThrown")
        assert not [event for event in page.heard("Log.entryAdded") if event["entry"]["level"] == "error"]


def test_bad_input(run, aligned, tmp_path, caplog):
    page = tmp_path / "page.html"
    assert "must end in .html" in run("review", aligned, tmp_path / "out", fails=True).stderr
    assert "no recording has a TextGrid" in run("review", tmp_path / "recordings", page, fails=True).stderr
    (tmp_path / "recordings/r1.wav").unlink()
    (aligned / "textgrids/r2.TextGrid").write_text("File type")
    run("review", aligned, page)
    assert "r1.wav" in caplog.text and "r2.TextGrid" in caplog.text and "could not be read: 2" in page.read_text()
    assert {clip["recording"] for clip in data_of(page)["clips"]} == {"r0", "r3"}
    (aligned / "suspects.csv").write_text("recording;start\nr3;1,5\n")
    assert "suspects.csv: this is not as" in run("review", aligned, page, fails=True).stderr
    page.write_text("mine")
    run("review", tones(tmp_path / "talk", 2), page, fails=True)
    assert page.read_text() == "mine"


def test_two_speakers_phones_at_nearly_one_time_are_both_unchanged():
    written = [(43.3532, 43.3942, "T"), (43.3533, 43.395, "T")]
    assert _unchanged(set(written), written) == {label: label for label in written}
