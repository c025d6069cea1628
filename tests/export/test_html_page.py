"""The HTML export, in a real browser."""

import re

import numpy as np
import pyarrow as pa
import pytest
from conftest import program
from engines import in_duckdb
from playwright.sync_api import expect, sync_playwright
from tables import random_table, rows_of_nodes

DESKTOP, PHONE = 1366, 390
at_both_widths = pytest.mark.parametrize("width", [DESKTOP, PHONE])


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=flags)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(offline=True)


@pytest.fixture
def visit(tab, tmp_path):
    """Opens a tree's page, offline. It must ask for nothing, and raise no error."""
    path, requests, errors = tmp_path / "tree.html", [], []
    listeners = {"request": lambda request: requests.append(request.url), "pageerror": lambda e: errors.append(e)}

    def visit(tree, width=DESKTOP, link="", **options):
        path.write_text(tree.export("html", **options), "utf-8")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(path.as_uri() + link)
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield visit
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert (set(requests), errors) == ({path.as_uri()}, [])


def selected(page):
    """The number of the node whose details are shown, which must be the tree's active row."""
    heading, active = page.evaluate(
        "[number.textContent, document.getElementById('tree').getAttribute('aria-activedescendant')]"
    )
    assert active == f"tree-{heading.split()[1]}"
    return int(heading.split()[1])


def groups(**rows_and_hits):
    """A table in which `y` is true in so many of each group's rows."""
    pairs = [(name, row < hits) for name, (rows, hits) in rows_and_hits.items() for row in range(rows)]
    return dict(zip(["group", "y"], zip(*pairs, strict=True), strict=True))


@pytest.mark.parametrize(
    ("width", "options"),
    [(DESKTOP, {}), (PHONE, {"target": "few", "task": "regression"}), (PHONE, {"algorithm": "id3", "max_depth": 3})],
)
def test_the_sql_of_each_node_selects_the_rows_that_it_shows(bench, visit, width, options):
    table = random_table(3, rows=600)
    table = table.filter(table["few"].is_valid())
    tree = bench.train(table, **{"max_depth": 4} | options)
    shown = visit(tree, width).evaluate(
        'nodes.map(node => (select(node), [$("support").innerText, $("sql").innerText]))'
    )
    chosen = np.array(in_duckdb(table, f"[{', '.join(f'coalesce({sql}, false)' for _, sql in shown)}]")).T
    for (support, _), mask, rows in zip(
        shown, chosen, rows_of_nodes(bench.nodes(tree), tree.apply(table)), strict=True
    ):
        assert np.flatnonzero(mask).tolist() == rows.tolist()
        assert re.search(r"(\w+) rows?", support)[1] == str(len(rows) or "no")


def test_rows_fold_and_nodes_have_links(bench, visit):
    tree = bench.train(random_table(3, rows=600), max_depth=5)
    last = tree.node_count - 1
    page = visit(tree, link=f"#node-{last}")
    assert selected(page) == last
    expect(page.locator(f"#tree-{last}")).to_be_in_viewport()
    page.press("#tree", "Home")
    page.click("#collapse")
    expect(page.locator(".row")).to_have_count(1)
    page.click(".toggle")
    expect(page.locator(".row")).to_have_count(3)
    page.click("#tree-2 .prediction")
    assert (page.url.partition("#")[2], page.get_attribute("#number", "href")) == ("node-2", "#node-2")
    page.evaluate("location.hash = 'node-5'")
    expect(page.locator("#tree-5")).to_have_attribute("aria-selected", "true")
    page.evaluate("location.hash = 'node-9999'")
    expect(page.get_by_role("alert")).to_have_text(f"This tree has no node 9999; its last is {last}.")
    assert selected(page) == 5
    page.reload()
    expect(page.get_by_text("no node 9999")).to_be_in_viewport()
    page.click("#tree-1 .prediction")
    assert page.inner_text("#notice") == ""


@at_both_widths
def test_leaves_are_sorted_and_filtered_and_select_their_node(bench, visit, width):
    tree = bench.train(groups(a=(100, 2), b=(10, 4), c=(50, 10)), algorithm="id3")
    page = visit(tree, width)
    if width == PHONE:
        page.click("#views [value=leaves]")

    def column(name):
        return page.locator(f".entry .{name}").all_inner_texts()

    assert (column("value"), column("lift")) == (["40.0% true", "20.0% true", "2.0% true"], ["4.00", "2.00", "0.20"])
    for key, rows in [("rows", ["100", "50", "10"]), ("rows", ["10", "50", "100"]), ("lift", ["10", "50", "100"])]:
        page.click(f"#leaf-columns [value={key}]")
        assert column("rows") == rows
    assert column("share") == ["6.2%", "31.2%", "62.5%"]
    for minimum, count in [("7%", "2 of 3"), ("6.25 %", "3 of 3"), ("1,000", "0 of 3"), ("0,5%", "Type a minimum")]:
        page.fill("#minimum", minimum)
        assert page.inner_text("#leaf-count").startswith(count)
    page.fill("#minimum", "50")
    assert (column("rows"), page.inner_text("#leaf-count")) == (["50", "100"], "2 of 3")
    page.click(".entry >> nth=0")
    assert (selected(page), page.inner_text("#baseline")) == (3, "Lift 2.00 for true. All rows: 10.0% true.")
    page.keyboard.press("ArrowDown")
    assert selected(page) == 1


@at_both_widths
def test_leaves_are_ranked_by_the_low_ends_of_their_intervals_and_marked(bench, visit, width):
    tree = bench.train(groups(a=(400, 200), b=(4, 3), c=(200, 20)), algorithm="id3")
    page = visit(tree, width, data=groups(a=(400, 120), c=(100, 11)))
    if width == PHONE:
        page.click("#views [value=leaves]")
    assert page.locator(".entry .rows").all_inner_texts() == ["4", "400", "200"]
    page.click("#leaf-columns [value=low]")
    assert page.locator(".entry .low").all_inner_texts() == ["45.1%", "30.1%", "6.6%"]
    assert page.locator(".entry .fails").all_inner_texts() == ["50.0% true"]
    page.click(".entry >> nth=0")
    assert page.locator("#notes p").all_inner_texts() == [
        "95% interval 45.1% to 54.9%",
        "held out 30.0% (25.7% to 34.7%) on 400 rows: does not hold up",
    ]


def test_an_uplift_tree_shows_effects(bench, visit):
    x, treated = np.arange(4000) // 2 % 2, np.arange(4000) % 2
    page = visit(bench.train({"x": x, "arm": treated, "y": 10.5 + treated * (5 * x - 1)}, treatment="arm"))
    assert page.locator(".entry .value").all_inner_texts() == ["+4.00", "-1.00"]
    assert (page.inner_text("h1"), page.inner_text("#leaf-columns .value")) == ("effect of arm 1 on y", "effect")


def test_the_reader_chooses_the_class_that_ranks_the_leaves(bench, visit):
    table = {"group": list("a" * 10 + "b" * 5 + "c" * 5), "y": list("ppppppppqq" + "qqqrr" + "rrrrr")}
    page = visit(bench.train(table, algorithm="id3"))
    for name, rates, lifts in [
        ("as predicted", ["100.0% r", "80.0% p", "60.0% q"], ["2.86", "2.00", "2.40"]),
        ("q", ["60.0% q", "20.0% q", "0.0% q"], ["2.40", "0.80", "0.00"]),
    ]:
        page.select_option("#class", label=name)
        assert [page.locator(f".entry .{each}").all_inner_texts() for each in ("value", "lift")] == [rates, lifts]
    page.click(".entry >> nth=1")
    assert page.inner_text("#baseline") == "Lift 0.80 for q. All rows: 25.0% q."
    page = visit(bench.train({"x": [0, 0, 0, 1, 1], "y": ["poor", "poor", "poor", "rich", "poor"]}))
    assert page.locator(".entry .value").all_inner_texts() == ["50.0% rich", "0.0% rich"]


def test_the_rule_of_a_leaf_has_brackets_around_each_or(bench, visit):
    table = {"a": [0, 0, None, None, 1, 1], "b": [0, 1, 0, 1, 0, 1], "y": list("pqpqrr")}
    rules = visit(bench.train(table)).locator(".entry .rule").all_text_contents()
    assert "3 b <= 0 AND (a <= 0 or missing)" in rules


def test_a_long_condition_gives_way_to_the_figures(bench, visit):
    towns = np.char.add("a town with a rather long name ", np.arange(20).astype(str))
    page = visit(bench.train({"town": towns, "y": list("pq") * 10}))
    cut_short = "parts => parts.map(part => part.scrollWidth > part.clientWidth)"
    assert page.locator("#tree-1 :is(.label, .prediction, .details)").evaluate_all(cut_short) == [True, False, False]
    expect(page.locator("#tree-1 .details")).to_be_in_viewport(ratio=1)


def test_the_details_of_a_node_start_at_the_top(bench, visit):
    page = visit(bench.train(random_table(3, rows=600), max_depth=2))
    page.set_viewport_size({"width": DESKTOP, "height": 300})
    page.locator("#importances button").last.scroll_into_view_if_needed()
    expect(page.locator("#number")).not_to_be_in_viewport()
    page.click("#tree-1 .prediction")
    expect(page.locator("#number")).to_be_in_viewport()


def test_copying_works_without_the_clipboard_api_and_says_so(bench, browser):
    with browser.new_page(offline=True) as page:
        page.set_content(bench.train({"x": [0, 1], "y": [0, 1]}).export("html"))
        assert not page.evaluate("isSecureContext || 'clipboard' in navigator")  # as on plain HTTP
        page.click("#tree-2")
        for button, sign, text in [
            ("#copy-link", "Link copied.", "about:blank#node-2"),
            ("#copy", "SQL copied.", page.inner_text("#sql")),
        ]:
            page.click(button)
            assert page.inner_text("#copied") == sign
            page.press("#minimum", "ControlOrMeta+a")
            page.press("#minimum", "ControlOrMeta+v")
            assert page.input_value("#minimum") == text


def test_a_match_shows_its_split_and_keeps_its_place(bench, visit):
    tree = bench.train({"x": range(64), "y": np.arange(64.0)}, task="regression")
    page, nodes = visit(tree, PHONE), bench.nodes(tree)
    page.fill("#search", "x")
    for key in ["Enter"] * 2 + ["Shift+Enter"] * 4:
        page.press("#search", key)
        node = nodes[selected(page)]
        branch = page.locator(f"#tree-{node['children'][0]} .label")
        assert branch.inner_text() == f"x <= {node['split']['threshold']}"
        expect(branch).to_be_in_viewport(ratio=1)
    place = selected(page), page.inner_text("#found")
    page.click("#expand")
    for width, height in [(800, PHONE), (DESKTOP, 800), (PHONE, 800)]:
        page.set_viewport_size({"width": width, "height": height})
        expect(page.locator(f"#tree-{place[0]}")).to_be_in_viewport()
    page.click("#collapse")
    assert (selected(page), page.inner_text("#found")) == place
    assert page.locator(".row[aria-expanded=true]").count() == 5  # only its ancestors


def test_figures_have_the_digits_that_mean_something(bench, visit):
    prices = pa.table({"x": [0] * 7 + [1], "y": [500_001] * 6 + [497_000, 100_000]})
    page = visit(bench.train(prices, task="regression"))
    assert page.locator(".entry .value").all_inner_texts() == ["499,572", "100,000"]
    page = visit(bench.train(groups(a=(5000, 4999), b=(10, 0))))
    assert page.locator(".entry .value").all_inner_texts() == ["99.98% true", "0.0% true"]


def test_the_dearest_leaf_comes_first(bench, visit):
    page = visit(bench.train({"x": range(4), "y": [10.0, 50.0, 15.0, 25.0]}, task="regression"))
    assert page.locator(".entry .value").all_inner_texts() == ["50", "25", "15", "10"]
    assert page.inner_text(".entry .lift") == "2.00"


@at_both_widths
def test_conditions_and_predictions_stay_in_view_at_any_depth(bench, visit, width):
    x = np.arange(80)
    words = np.where(x < 48, "", np.char.add("a rather long name of a category ", (x % 16).astype(str)))
    tree = bench.train({"x": x.clip(max=48), "word": words, "y": np.where(x < 48, x % 2, x % 16 < 8) > 0})
    assert tree.depth > 20
    page = visit(tree, width, f"#node-{tree.node_count - 1}")
    page.click("#expand")
    for top in (0, 600, 10**6):
        parts = page.evaluate(
            """async top => {
                const tree = document.getElementById("tree");
                tree.scrollTop = top;
                await new Promise(requestAnimationFrame);
                return [...tree.querySelectorAll(".label, .prediction, .decision")].map(part => {
                    const {left, right} = part.getBoundingClientRect();
                    const isLegible = part.clientWidth >= Math.min(part.scrollWidth, 200);
                    return [left >= 0, right <= tree.clientWidth, isLegible];
                });
            }""",
            top,
        )
        assert len(parts) > 30
        assert np.all(parts)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_tree_follows_the_keyboard(bench, visit):
    page = visit(bench.train({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": list("pqrs")}))
    page.focus("#collapse")
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    # Node 0 has the children 1 and 2, which have 3 and 4, and 5 and 6.
    steps = """ArrowRight 0 3  ArrowRight 1 3  ArrowRight 1 5  ArrowRight 3 5  ArrowRight 3 5  ArrowDown 4 5
        ArrowLeft 1 5  ArrowLeft 1 3  End 2 3  * 2 7  End 6 7  ArrowUp 5 7  Home 0 7  ArrowUp 0 7  b 3 7  b 4 7
        Home 0 7  Enter 0 1"""
    for key, node, rows in np.reshape(steps.split(), (-1, 3)).tolist():
        page.keyboard.press(key)
        assert (selected(page), page.locator(".row").count()) == (int(node), int(rows)), key
    expect(page.get_by_role("treeitem", level=1, expanded=False, selected=True)).to_have_css("outline-style", "solid")


@at_both_widths
def test_search_says_why_and_goes_both_ways_from_its_place(bench, visit, width):
    x = np.arange(64)
    tree = bench.train(
        {"age": x % 32, "town": np.where(x < 32, "Aden", "Bern"), "y": np.where(x < 32, x // 4, 8).astype(str)}
    )
    page = visit(tree, width)
    page.fill("#search", "ag")
    order = [selected(page)]
    for _ in range(2):
        page.press("#search", "Enter")
        order.append(selected(page))
    expect(page.locator(f"#tree-{order[2]} mark")).to_be_in_viewport()
    assert page.inner_text("#result") == f"3 of 7 · node {order[2]} splits on age"
    page.press("#tree", "Home")
    page.fill("#search", "age")
    assert selected(page) == order[2]
    page.press("#tree", "Home")
    page.click("#previous")
    assert selected(page) == order[1]
    for _ in range(2):
        page.press("#search", "Shift+Enter")
    assert page.inner_text("#found") == "7 of 7"
    for text, result in [
        ("ade", '1 of 1 · node 0 lists "Aden"'),
        ("8", "1 of 1 · node 2 predicts 8"),
        ("?", "no match"),
    ]:
        page.fill("#search", text)
        assert page.inner_text("#result").strip() == result


@pytest.mark.parametrize("classes", [[False, True], ["other", "usual"]])
def test_one_share_is_one_number(bench, visit, classes):
    page = visit(bench.train({"x": [0] * 103, "y": np.repeat(classes, [5, 98])}))  # 95.146% must not round twice.
    assert set(re.findall(r"9\d\.\d%", page.inner_text("body"))) == {"95.1%", "97.9%"}  # The interval ends there.
    assert "98 · 95.1%" in page.inner_text("#classes")


def test_the_page_stays_light_at_20000_nodes_and_finds_columns(bench, visit):
    random = np.random.default_rng(0)
    tree = bench.train({name: random.random(10_050) for name in ("amount", "age", "y")})
    page, tested = visit(tree), [node["split"]["feature"] for node in bench.nodes(tree) if "split" in node]
    assert tree.node_count > 20_000
    page.click("#expand")
    page.evaluate("document.getElementById('tree').scrollTop = 1e9")
    expect(page.locator("#tree-1")).to_have_count(0)
    assert 20 < page.locator(".row, .entry").count() < 80
    page.fill("#search", "AG")
    page.press("#search", "Enter")
    expect(page.locator("#found")).to_have_text(f"2 of {tested.count(1):,}")
    expect(page.locator(".row.match[aria-selected=true]")).to_be_in_viewport()
    page.click("#importances button:has-text('amount')")
    expect(page.locator("#found")).to_contain_text(f" of {tested.count(0):,}")


def test_the_page_keeps_text_as_text(bench, visit):
    name, label = "</script><!--<img src=x onerror=alert(1)>", "</title><b>@@ \\ '"
    page = visit(bench.train({name: [name, "b"], label: [label, "z"]}, target=label))
    page.click(".row[data-node='1']")
    assert (page.title(), page.inner_text("#prediction"), page.locator("img").count()) == (label, label, 0)
    assert page.inner_text("#sql") == f"\"{name}\" IN ('{name}')"
    page.fill("#search", "<img")
    assert (page.inner_text("#reason"), page.locator("img").count()) == (f"· node 0 splits on {name}", 0)
