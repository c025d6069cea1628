const $ = id => document.getElementById(id);
const FIELDS = ["parent", "feature", "categories", "label", "condition", "sql", "prediction", "support", "colour", "classes",
                "rows", "value", "valueText", "lift", "judgedClass"];
const OPEN_AT_FIRST = 15;  // nodes
const INDENT = 20, INDENT_SHARE = 0.25;  // the pixels of a level, and the most of a row's width that all levels take
const TYPING_PAUSE = 700;  // milliseconds, after which a letter starts a new word

const data = JSON.parse($("data").textContent);
const nodes = data.nodes.map((record, number) => ({
  ...Object.fromEntries(FIELDS.map((name, place) => [name, record[place]])),
  number, children: [], branch: 0, depth: 0, open: number < OPEN_AT_FIRST,
}));
const root = nodes[0];
root.parent = null;
for (const node of nodes.slice(1)) {
  node.parent = nodes[node.parent];
  node.branch = node.parent.children.push(node) - 1;
  node.depth = node.parent.depth + 1;
}
let selected = root;

/** Return an element. Text only ever goes in as text, never as markup. */
function make(tag, className, ...content) {
  const element = Object.assign(document.createElement(tag), {className});
  element.append(...content);
  return element;
}

/** Return the nodes in the order of the tree's rows, without the descendants of those that `enters` refuses. */
function inTreeOrder(enters) {
  const found = [];
  for (const stack = [root]; stack.length; ) {
    const node = stack.pop();
    found.push(node);
    for (let branch = enters(node) ? node.children.length : 0; branch--; ) stack.push(node.children[branch]);
  }
  return found;
}

/** Return the nodes whose conditions make up a node's rule. The deepest on each column includes those above it. */
function ruleOf(node) {
  const deepest = new Map();
  for (let step = node; step.parent; step = step.parent) {
    const feature = step.parent.feature, kept = deepest.get(feature) ?? step;
    deepest.delete(feature);  // Columns come in the order in which they are first tested.
    deepest.set(feature, kept);
  }
  return [...deepest.values()].reverse();
}

const rowsText = node => `${node.rows.toLocaleString("en")} row${node.rows === 1 ? "" : "s"}`;

function coloured(node, text) {
  const element = make("span", "prediction", text);
  element.style.background = node.colour;
  return element;
}

/** A scrolling list of nodes. Only the rows in view, and the selected one, are elements. */
class RowList {
  constructor(element, makeRow) {
    Object.assign(this, {element, makeRow, content: element.appendChild(make("div", "")), nodes: []});
    this.content.role = "none";
    element.onscroll = () => this.draw();
  }

  get rowHeight() {
    return parseFloat(getComputedStyle(this.element).getPropertyValue("--row"));
  }

  show(nodes) {
    this.nodes = nodes;
    this.draw();
  }

  draw() {
    const {element, nodes, rowHeight} = this, current = nodes.indexOf(selected), places = [];
    this.content.style.height = nodes.length * rowHeight + "px";
    const first = Math.max(0, Math.floor(element.scrollTop / rowHeight) - 5);
    const stop = Math.min(nodes.length, first + Math.ceil(element.clientHeight / rowHeight) + 10);
    for (let place = first; place < stop; place++) places.push(place);
    if (current >= stop) places.push(current);
    else if (current >= 0 && current < first) places.unshift(current);
    this.content.replaceChildren(...places.map(place => {
      const node = nodes[place], row = this.makeRow(node, place);
      Object.assign(row, {id: `${element.id}-${node.number}`, ariaSelected: node === selected});
      row.dataset.node = node.number;
      row.style.top = place * rowHeight + "px";
      return row;
    }));
    if (current < 0) element.removeAttribute("aria-activedescendant");
    else element.setAttribute("aria-activedescendant", `${element.id}-${selected.number}`);
  }

  /** Scroll the selected node into view: just enough if it is next to the view, and otherwise to the middle. */
  reveal() {
    const {element, rowHeight} = this, top = this.nodes.indexOf(selected) * rowHeight;
    this.content.style.height = this.nodes.length * rowHeight + "px";
    const above = Math.max(0, element.scrollTop - top);
    const below = Math.max(0, top + rowHeight - element.scrollTop - element.clientHeight);
    if (top >= 0 && above + below > rowHeight) element.scrollTop = top - (element.clientHeight - rowHeight) / 2;
    else if (top >= 0) element.scrollTop += below - above;
    this.draw();
  }

  /** Return the node to which a key moves, if it is one of those that every list has. */
  nodeForKey(key) {
    const page = Math.floor(this.element.clientHeight / this.rowHeight);
    const move = {ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity}[key];
    return move && this.nodes[Math.max(0, Math.min(this.nodes.indexOf(selected) + move, this.nodes.length - 1))];
  }
}

const hasModifier = event => event.ctrlKey || event.metaKey || event.altKey;

// The tree

const tree = new RowList($("tree"), treeRow);
let deepestShown = 0, typed = "", typedAt = 0;

function layOutTree() {
  tree.nodes = inTreeOrder(node => node.open);
  deepestShown = tree.nodes.reduce((depth, node) => Math.max(depth, node.depth), 1);
  tree.reveal();
}

function treeRow(node) {
  const inner = node.children.length > 0, isRate = data.measure === "rate" && node.valueText;
  const details = [isRate ? rowsText(node) : node.support];
  if (inner && !reasons.has(node)) details.push("splits on " + data.features[node.feature]);
  const toggle = make("span", "toggle", inner ? (node.open ? "▾" : "▸") : ""), label = make("span", "label", node.label);
  const row = make("div", "row", toggle, label, coloured(node, isRate ? node.valueText : node.prediction));
  if (isRate) row.append(make("span", "decision", "→ " + node.prediction));
  row.append(make("span", "details quiet", details.join(" · ")));
  if (reasons.has(node)) row.append(make("span", "reason", ...reasonFor(node)));
  row.classList.toggle("leaf", !inner);
  row.classList.toggle("match", reasons.has(node));
  row.style.paddingLeft = `calc(8px + min(${node.depth * INDENT}px, ${100 * INDENT_SHARE * node.depth / deepestShown}%))`;
  toggle.ariaHidden = true;
  label.title = node.label;
  return Object.assign(row, {
    role: "treeitem", ariaLevel: node.depth + 1, ariaExpanded: inner ? node.open : null,
    ariaPosInSet: node.branch + 1, ariaSetSize: node.parent?.children.length ?? 1,
    onclick(event) {
      if (event.target === toggle || node === selected || !node.open) node.open = !node.open;
      select(node);
    },
  });
}

/** Do what a key does in WAI-ARIA's tree view, and return the node that then has the focus. */
function treeKey({key, timeStamp}) {
  const node = selected, isOpen = node.open && node.children.length > 0;
  if (key === "ArrowRight" && isOpen) return node.children[0];
  if (key === "ArrowLeft" && !isOpen) return node.parent ?? node;
  if (["ArrowRight", "ArrowLeft", "Enter", " "].includes(key)) node.open = !isOpen;
  else if (key === "*") for (const sibling of node.parent?.children ?? [node]) sibling.open = true;
  else return key.length === 1 ? nodeForTyping(key, timeStamp) : tree.nodeForKey(key);
  return node;
}

/** Return the next row whose condition starts with the letters that were just typed. */
function nodeForTyping(letter, time) {
  typed = (time - typedAt < TYPING_PAUSE && typed !== letter ? typed : "") + letter;
  typedAt = time;
  const start = tree.nodes.indexOf(selected) + (typed.length === 1);
  const rows = [...tree.nodes.slice(start), ...tree.nodes.slice(0, start)];
  return rows.find(node => node.label.toLowerCase().startsWith(typed.toLowerCase())) ?? selected;
}

function openAll(open) {
  for (const node of nodes) node.open = open;
  select(open ? selected : root);
}

// The list of leaves

const leaves = new RowList($("leaves"), leafRow), allLeaves = nodes.filter(node => !node.children.length);
const sortButtons = $("leaf-columns").querySelectorAll("button");
let sortKey = "value", descending = true;

function leafRow(node, place) {
  const steps = ruleOf(node).sort((a, b) => b.depth - a.depth);  // The last conditions tell neighbours apart.
  const rule = steps.map(step => step.condition).join(" AND ") || root.label;
  const value = data.measure === "share" || !node.valueText ? `${node.prediction} ${node.valueText}` : node.valueText;
  const row = make("div", "entry", make("span", "rule", make("span", "quiet", node.number + "  "), rule),
                   make("span", "value", coloured(node, value)),
                   make("span", "rows", node.rows.toLocaleString("en")), make("span", "lift", node.lift));
  return Object.assign(row, {
    role: "option", title: rule, ariaPosInSet: place + 1, ariaSetSize: leaves.nodes.length, onclick: () => select(node),
  });
}

function listLeaves() {
  const minimum = Number($("minimum").value), kept = allLeaves.filter(node => node.rows >= minimum);
  kept.sort((a, b) => (descending ? -1 : 1) * (a[sortKey] - b[sortKey] || a.value - b.value) || b.rows - a.rows);
  for (const button of sortButtons) {
    button.ariaPressed = button.value === sortKey;
    button.dataset.arrow = descending ? "↓" : "↑";
  }
  $("leaf-count").textContent = `${kept.length.toLocaleString("en")} of ${allLeaves.length.toLocaleString("en")}`;
  $("leaves").scrollTop = 0;
  leaves.show(kept);
}

// The search

let matches = [], match = null;  // those in the order of the tree, and the current one
let reasons = new Map();  // for each match: some words, and the text in which the search was found

const wanted = () => $("search").value.trim().toLowerCase();

/** Find the splits on a column or on a category, and the leaves of a class. A column's whole name finds only it. */
function search() {
  const part = wanted(), has = text => text.toLowerCase().includes(part);
  const isColumn = data.features.some(name => name.toLowerCase() === part);
  function reason(node) {
    const column = data.features[node.feature];
    if (isColumn) return column?.toLowerCase() === part && ["splits on ", column];
    if (!node.children.length) return data.measure !== "value" && has(node.prediction) && ["predicts ", node.prediction];
    if (has(column)) return ["splits on ", column];
    const category = node.categories.find(has);
    return category && ["lists ", category];
  }
  reasons = new Map(part ? inTreeOrder(() => true).map(node => [node, reason(node)]).filter(([, why]) => why) : []);
  matches = [...reasons.keys()];
  goTo([selected, match].find(node => reasons.has(node)) ?? matches[0]);
}

function goTo(node) {
  match = node;
  if (node) showView("tree");
  select(node ?? selected);
}

function stepThroughMatches(step) {
  if (matches.length) goTo(matches.at((matches.indexOf(match) + step) % matches.length));
}

/** Return why a node matches, with what was searched for marked. */
function reasonFor(node) {
  const [words, text] = reasons.get(node), start = text.toLowerCase().indexOf(wanted()), end = start + wanted().length;
  return [words + text.slice(0, start), make("mark", "", text.slice(start, end)), text.slice(end)];
}

function showMatch() {
  const count = `${(matches.indexOf(match) + 1).toLocaleString("en")} of ${matches.length.toLocaleString("en")}`;
  $("found").textContent = match ? count : wanted() && "no match";
  $("reason").replaceChildren(...match ? [`· node ${match.number} `, ...reasonFor(match)] : []);
  $("previous").disabled = $("next").disabled = !match;
}

// The selected node

function bar(tag, name, share, figures) {
  const element = make(tag, "bar", make("span", "", name), make("span", "", figures));
  element.style.setProperty("--share", 100 * share + "%");
  return element;
}

function showNode(node) {
  const rule = ruleOf(node), baseline = data.baselines[node.judgedClass];
  $("number").textContent = (node.children.length ? "Node " : "Leaf ") + node.number;
  $("number").href = "#node-" + node.number;
  $("depth").textContent = "· depth " + node.depth;
  $("prediction").textContent = node.prediction;
  $("support").textContent = `(${node.support})`;
  $("baseline").textContent = node.parent ? `${node.lift && `Lift ${node.lift}. `}All rows: ${baseline}.` : "";
  $("classes").replaceChildren(...node.classes.map(each => bar("div", ...each)));
  $("rule").replaceChildren(...(rule.length ? rule : [root]).map(step => make("li", "", step.condition || step.label)));
  const tests = rule.map(step => step.sql);
  $("sql").textContent = tests.includes(null) ? "This dialect cannot say it." : tests.join("\nAND ") || "1 = 1";
}

function select(node) {
  if (node !== selected) {
    try {
      history.replaceState(null, "", "#node-" + node.number);
    } catch {}  // A page inside another, such as a notebook's, may not change its address.
  }
  selected = node;
  if (reasons.has(node)) match = node;
  for (let step = node.parent; step; step = step.parent) step.open = true;
  showNode(node);
  showMatch();
  layOutTree();
  leaves.reveal();
}

function selectLinked() {
  select(nodes[/^#node-(\d+)$/.exec(location.hash)?.[1]] ?? selected);
}

/** Choose between the tree and the leaves, where there is room for only one. */
function showView(view) {
  document.body.dataset.view = view;
  for (const button of $("views").children) button.ariaPressed = button.value === view;
  tree.reveal();
  leaves.reveal();
}

// The start

document.querySelector("h1").textContent = document.title;
document.body.classList.toggle("without-lift", !root.lift);
$("about").textContent = data.about;
$("constraints").textContent = data.constraints;
$("dialect").textContent = "SQL · " + data.dialect;
$("blends").hidden = !data.blends;
sortButtons[0].textContent = data.measure;
for (const [name, share, figures] of data.importances) {
  $("importances").appendChild(bar("button", name, share, figures)).onclick = () => {
    $("search").value = name;
    search();
    $("tree").scrollIntoView({block: "nearest"});
  };
  $("columns").append(new Option(name));
}
for (const button of sortButtons) button.onclick = () => {
  descending = button.value !== sortKey || !descending;
  sortKey = button.value;
  listLeaves();
};
for (const button of $("views").children) button.onclick = () => showView(button.value);
for (const [list, nodeFor] of [[tree, treeKey], [leaves, event => leaves.nodeForKey(event.key)]]) {
  list.element.onkeydown = event => {
    const node = !hasModifier(event) && nodeFor(event);
    if (!node) return;
    event.preventDefault();
    select(node);
  };
}
$("minimum").oninput = listLeaves;
$("search").oninput = search;
$("search").onkeydown = event => { if (event.key === "Enter") stepThroughMatches(event.shiftKey ? -1 : 1); };
$("previous").onclick = () => stepThroughMatches(-1);
$("next").onclick = () => stepThroughMatches(1);
$("expand").onclick = () => openAll(true);
$("collapse").onclick = () => openAll(false);
$("copy").onclick = () => { getSelection().selectAllChildren($("sql")); navigator.clipboard?.writeText($("sql").textContent); };
$("copy-link").onclick = () => navigator.clipboard?.writeText($("number").href);
window.onresize = () => { tree.draw(); leaves.draw(); };
window.onhashchange = selectLinked;
listLeaves();
selectLinked();
