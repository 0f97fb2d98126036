"""The page in headless Chromium: it is quiet, it fits, and its calculator agrees with Python."""

import datetime as dt
import json
import os
import shutil
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
from support import customers, draw_labels

import oddsmith

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
ODD = ["</script><b>x</b>", '<!-- it\'s "so"', "é 名前 שם &amp; {{ 7*7 }}"]

pytestmark = [
    pytest.mark.skipif(
        not CHROMIUM and os.environ.get("ODDSMITH_TEST_ALL") != "1", reason="Chromium is absent"
    ),
    pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning"),
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    assert CHROMIUM, "Install Chromium, and put it on PATH."
    with sync_playwright() as driver:
        own = driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        yield own
        own.close()


@pytest.fixture
def opened(browser, tmp_path):
    @contextmanager
    def open_report(model, data=None, **options):
        path, complaints, requests = tmp_path / "report.html", [], []
        oddsmith.report(model, data, path, **options)
        page = browser.new_page(offline=True)
        page.set_default_timeout(20_000)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach((own) => (own.open = true))")
        yield page
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert complaints == []
        assert requests == [path.as_uri()]
        page.close()

    return open_report


def field(page, name):
    return page.locator("article:visible").get_by_label(name, exact=True)


def answer(page):
    return json.loads(page.locator("output:visible").get_attribute("data-exact"))


def calculated(page, case):
    for name, value in case.items():
        entry = field(page, name)
        if entry.evaluate("(own) => own.tagName") == "SELECT":
            entry.select_option(label="(missing)" if value is None else str(value))
        else:
            entry.fill("" if value is None else str(value))
    return answer(page)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def test_two_classes_with_nulls_buckets_dates_interactions_and_an_offset(opened):
    random = np.random.default_rng(1)
    frame = customers(900, nulls=True).with_columns(
        joined=pl.date(2020, 1, 1) + pl.duration(days=pl.Series(random.integers(0, 900, 900))),
        visits=random.integers(0, 30, 900),
        autopay=random.random(900) < 0.4,
        exposure=random.normal(0, 0.2, 900),
    )
    model = oddsmith.fit(
        frame,
        "y",
        columns={"visits": oddsmith.Discretized(cuts=[10, 20])},
        interactions=[("plan", "region"), ("income", "plan"), ("age", "income")],
        offset="exposure",
    )
    cases = [*frame.drop("y").head(2).to_dicts(), dict.fromkeys(frame.drop("y").columns)]
    cases[1] |= {"income": None, "joined": dt.date(1999, 12, 31), "age": 1e4}
    cases[2] |= {"exposure": -1.5}
    with opened(model, frame) as page:
        for case, expected in zip(cases, model.predict_proba(cases), strict=True):
            visits = case["visits"]
            bucket = visits is not None and ["< 10", "10 - 20", ">= 20"][visits // 10]
            assert_close(calculated(page, case | {"visits": bucket or None}), expected)
        assert page.locator("output").inner_text() == f"{expected[1]:.1%}"
        new = model.predict_proba([cases[2] | {"region": "moon"}])[0]
        assert_close(calculated(page, {"region": "(a new value)"}), new)
        assert calculated(page, {"exposure": None}) is None
        assert "Measured on the training rows" in page.locator(".notes").inner_text()


def test_the_slider_and_the_reset_button(opened):
    model = oddsmith.fit(customers(), "y", inputs=["age"])
    with opened(model) as page:
        start = answer(page)
        page.locator("[type=range]").fill("60")
        assert field(page, "age").input_value() == "60"
        assert_close(answer(page), model.predict_proba({"age": [60]})[0])
        page.get_by_text("Start again").click()
        page.locator(f"output[data-exact='{json.dumps(start, separators=(',', ':'))}']").wait_for()


def test_many_classes_with_names_that_look_like_markup(opened):
    frame = customers(classes=3).select(
        pl.col("age").alias(ODD[0]),
        pl.col("plan").replace(["basic", "plus", "pro"], ODD).alias(ODD[1]),
        pl.col("y").replace_strict([0, 1, 2], ODD).alias(ODD[2]),
    )
    model = oddsmith.fit(frame, ODD[2], reference_class=ODD[0])
    with opened(model, frame, title=ODD[0]) as page:
        for state in ODD:
            case = {ODD[0]: 31.5, ODD[1]: state}
            assert_close(calculated(page, case), model.predict_proba([case])[0])
        assert page.title() == page.locator("h1").inner_text() == ODD[0]
        assert page.locator(".answer .name").all_text_contents() == list(model.classes)
        assert set(ODD) <= set(page.locator("svg text").all_text_contents())
        assert page.locator("script").count() == 2
        assert "x" not in page.locator("b").all_text_contents()

        card = page.locator("section", has=page.get_by_text("What favors each outcome"))
        card.locator("select").select_option(label=ODD[1])
        assert card.locator(".legend:visible li").first.inner_text() == f"Favors {ODD[1]}"


def test_a_mining_model_with_a_number_to_predict_and_a_nested_table(opened):
    random, frame = np.random.default_rng(2), customers(800, nulls=True)
    held = random.random((800, 2)) < 0.4
    baskets = [
        [
            {"item": item, "amount": int(random.integers(1, 9)), "size": random.choice(["s", "l"])}
            for item, has in zip(["hat", "cap"], row, strict=True)
            if has
        ]
        for row in held
    ]
    frame = frame.with_columns(
        bought=pl.Series(baskets), spend=pl.col("age") + 9 * held[:, 0] + random.normal(size=800)
    )
    values = {"amount": "continuous", "size": "discrete"}
    columns = {"bought": oddsmith.Nested(key="item", values=values)}
    mined = oddsmith.mine(frame, predict_only=["spend", "y"], columns=columns)
    case = {"age": 52.0, "plan": "pro", "income": None, "region": None}
    cases = pl.DataFrame([case | {"bought": [{"item": "hat", "amount": 7, "size": "l"}]}])
    form = case | {"bought(hat).amount": 7, "bought(hat).size": "l"}
    with opened(mined, frame) as page:
        page.get_by_label("Target").select_option(label="spend")
        assert_close(calculated(page, form), mined.predict(cases)["spend"])
        page.get_by_label("Target").select_option(label="y")
        assert_close(calculated(page, form), mined["y"].predict_proba(cases)[0])


def test_inputs_without_a_field_stay_at_their_start(opened):
    random = np.random.default_rng(3)
    x = random.normal(5, 1, (3000, 70))
    frame = pl.DataFrame(x, [f"n{i}" for i in range(70)]).with_columns(
        kind=random.choice(["a", "b"], 3000, p=[0.001, 0.999]),
        y=draw_labels(random, (x[:, :60] - 5).sum(axis=1) / 2),
    )
    model = oddsmith.fit(frame, "y", interactions=[("n0", "n69")], penalty=oddsmith.Penalty(0.01))
    with opened(model) as page:
        calculated(page, {"n0": 7})
        names = page.locator(".field label").all_text_contents()
        shown = page.locator(".entry").evaluate_all("(all) => all.map((own) => own.value)")
        case = frame.drop("y").mean().row(0, named=True) | {"kind": "b"}
        case |= {n: own if n == "kind" else float(own) for n, own in zip(names, shown, strict=True)}
        assert len(names) == 60
        assert "11 weaker inputs cannot be changed" in page.locator(".calculator").inner_text()
        assert_close(answer(page), model.predict_proba([case])[0])
