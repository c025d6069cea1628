const $ = id => document.getElementById(id);
const FIELDS = ["parent", "feature", "categories", "label", "condition", "sql", "prediction", "predictedClass", "support",
                "colour", "figures", "notes", "fails", "rows", "share"];
// Those of a class in a node, or of a regression's value. `low` is the low end of its interval.
const FIGURES = ["target", "label", "value", "text", "lift", "low", "lowText", "rows"];
const CLASSES_SHOWN = 12;  // of each target
const OPEN_AT_FIRST = 15;  // nodes
const INDENT = 20, INDENT_SHARE = 0.25;  // the pixels of a level, and the most of a row's width that all levels take
const TYPING_PAUSE = 700;  // milliseconds, after which a letter starts a new word

const data = JSON.parse($("data").textContent);
const classes = data.classes[0], isRegression = !classes.length;
const named = (names, record) => Object.fromEntries(names.map((name, place) => [name, record[place]]));
const nodes = data.nodes.map((record, number) => ({
  ...named(FIELDS, record),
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

/** Return a node's figures for a class of the first target, with the class named in the text, or for its value. */
function figuresOf(node, label) {
  if (isRegression) return named(FIGURES, node.figures[0]);
  if (!node.figures.length) return {value: -1, text: node.prediction, lift: "", low: null, lowText: ""};
  const find = ({figures}) => figures.find(([target, other]) => !target && other === label);
  const figures = named(FIGURES, find(node) ?? [0, label, 0, "0.0%", find(root) ? "0.00" : "", 0, "0.0%"]);
  return {...figures, text: `${figures.text} ${data.classTexts[label]}`};
}

/** Return the class by which a node is judged: the one that the reader has chosen, or else its own. */
const judgedClass = node => $("class").value ? Number($("class").value) : node.predictedClass;

const rowsText = node => `${node.rows.toLocaleString("en")} row${node.rows === 1 ? "" : "s"}`;

function coloured(node, text) {
  const element = make("span", "prediction", text);
  element.style.background = node.colour;
  element.classList.toggle("fails", node.fails);
  element.title = node.notes.join("\n");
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

  /** Scroll the selected row and `more` below it into view: just enough if they are near, or else to the middle. */
  reveal(more = 0) {
    const {element, rowHeight} = this, top = this.nodes.indexOf(selected) * rowHeight;
    this.content.style.height = this.nodes.length * rowHeight + "px";
    const above = Math.max(0, element.scrollTop - top);
    const below = Math.max(0, top + (1 + more) * rowHeight - element.scrollTop - element.clientHeight);
    if (top >= 0 && above + below > (1 + more) * rowHeight) element.scrollTop = top - (element.clientHeight - rowHeight) / 2;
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
  const inner = node.children.length > 0, isRate = data.positive !== null && node.figures.length > 0;
  const toggle = make("span", "toggle", inner ? (node.open ? "▾" : "▸") : ""), label = make("span", "label", node.label);
  const row = make("div", "row", toggle, label, coloured(node, isRate ? figuresOf(node, data.positive).text : node.prediction));
  if (isRate) row.append(make("span", "decision", "→ " + node.prediction));
  row.append(make("span", "details quiet", isRate ? rowsText(node) : node.support));
  if (reasons.has(node)) row.append(make("span", "reason", ...reasonFor(node)));
  else if (inner) row.append(make("span", "split quiet", "· splits on " + data.features[node.feature]));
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

/** Open or close every node. The way to the selected one stays open. */
function openAll(open) {
  for (const node of nodes) node.open = open;
  select(selected);
}

// The list of leaves

const leaves = new RowList($("leaves"), leafRow), allLeaves = nodes.filter(node => !node.children.length);
const sortButtons = $("leaf-columns").querySelectorAll("button");
let sortKey = "value", descending = true;

function leafRow(node, place) {
  const steps = ruleOf(node).sort((a, b) => b.depth - a.depth);  // The last conditions tell neighbours apart.
  const rule = steps.map(step => step.condition).join(" AND ") || root.label;
  const {text, lift, lowText} = figuresOf(node, judgedClass(node));
  const row = make("div", "entry", make("span", "rule", make("span", "number quiet", node.number + " "), rule),
                   make("span", "value", coloured(node, text)), make("span", "low", lowText),
                   make("span", "rows", node.rows.toLocaleString("en")),
                   make("span", "share", node.share), make("span", "lift", lift));
  return Object.assign(row, {
    role: "option", title: rule, ariaPosInSet: place + 1, ariaSetSize: leaves.nodes.length, onclick: () => select(node),
  });
}

/** Return the number that a text such as "1,200.5" stands for, or NaN. */
const numberIn = text => Number(text.replace(/,(?=\d{3}\b)/g, ""));

/** Return the rows that a leaf needs to be listed, or NaN if the reader has typed neither a number nor a share. */
function minimumRows() {
  const text = $("minimum").value.trim();
  return text.endsWith("%") ? Number((numberIn(text.slice(0, -1)) * root.rows / 100).toPrecision(15)) : numberIn(text);
}

function listLeaves() {
  const minimum = minimumRows(), kept = allLeaves.filter(node => node.rows >= (minimum || 0)).map(node => {
    const {value, lift, low} = figuresOf(node, judgedClass(node));
    return {node, value, low: low ?? -Number.MAX_VALUE, lift: numberIn(lift), rows: node.rows, share: node.rows};
  });
  kept.sort((a, b) => (descending ? -1 : 1) * (a[sortKey] - b[sortKey] || a.value - b.value) || b.rows - a.rows);
  for (const button of sortButtons) {
    button.ariaPressed = button.value === sortKey;
    button.dataset.arrow = descending ? "↓" : "↑";
  }
  const count = `${kept.length.toLocaleString("en")} of ${allLeaves.length.toLocaleString("en")}`;
  $("leaf-count").textContent = isNaN(minimum) ? "Type a minimum such as 50 or 1%" : count;
  $("minimum").ariaInvalid = isNaN(minimum);
  $("leaves").scrollTop = 0;
  leaves.show(kept.map(({node}) => node));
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
    if (!node.children.length) return !isRegression && has(node.prediction) && ["predicts ", node.prediction];
    if (has(column)) return ["splits on ", column];
    const category = node.categories.find(has);
    return category && ["lists ", category];
  }
  reasons = new Map(part ? inTreeOrder(() => true).map(node => [node, reason(node)]).filter(([, why]) => why) : []);
  matches = [...reasons.keys()];
  goTo([selected, match].find(node => reasons.has(node)) ?? matches[0]);
}

/** Select a match, if there is one. Its split is the condition of the row below, so that shows too. */
function goTo(node) {
  match = node;
  if (!node) return select(selected);
  node.open = true;
  showView("tree");
  select(node);
  tree.reveal(Math.min(node.children.length, 1));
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

function classBars(node) {
  const all = node.figures.map(record => named(FIGURES, record));
  return data.targets.flatMap((name, target) => all.filter(each => each.target === target).slice(0, CLASSES_SHOWN).map(
    ({label, value, text, rows}) => bar("div", (data.targets.length > 1 ? name + ": " : "") + data.classes[target][label],
                                        value, `${rows} · ${text}${data.weighing}`)));
}

function showNode(node) {
  const rule = ruleOf(node), {lift} = figuresOf(node, judgedClass(node));
  const baseline = figuresOf(root, judgedClass(node)).text + data.weighing;
  const subject = isRegression ? "" : " for " + data.classTexts[judgedClass(node)];
  $("number").textContent = (node.children.length ? "Node " : "Leaf ") + node.number;
  $("number").href = "#node-" + node.number;
  $("depth").textContent = "· depth " + node.depth;
  $("prediction").textContent = node.prediction;
  $("support").textContent = `(${node.support})`;
  $("notes").replaceChildren(...node.notes.map(note => make("p", "", note)));
  $("baseline").textContent = node.parent ? `${lift && `Lift ${lift}${subject}. `}All rows: ${baseline}.` : "";
  $("classes").replaceChildren(...isRegression ? [] : classBars(node));
  $("rule").replaceChildren(...(rule.length ? rule : [root]).map(step => make("li", "", step.condition || step.label)));
  const tests = rule.map(step => step.sql);
  $("sql").textContent = tests.includes(null) ? "This dialect cannot say it." : tests.join("\nAND ") || "1 = 1";
}

/** Copy a text, and say so. The newer `navigator.clipboard` is absent on plain HTTP. */
function copy(what, text) {
  const focused = document.activeElement, field = Object.assign(make("textarea", "unseen"), {value: text, readOnly: true});
  document.body.appendChild(field).select();
  $("copied").textContent = document.execCommand("copy") ? `${what} copied.` : "The browser refused to copy.";
  field.remove();
  focused.focus();
}

function select(node) {
  if (node !== selected) {
    $("notice").textContent = $("copied").textContent = "";
    $("details").scrollTop = $("sql").scrollTop = 0;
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
  const linked = /^#node-(.+)$/.exec(location.hash)?.[1], node = nodes[Number(linked)];
  select(node ?? selected);
  $("notice").textContent = linked && !node ? `This tree has no node ${linked}; its last is ${nodes.length - 1}.` : "";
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
document.body.classList.toggle("without-lift", isRegression && !figuresOf(root).lift);
$("class-choice").hidden = isRegression;
$("class").append(new Option("as predicted", ""), ...classes.map((name, label) => new Option(name, label)));
$("class").value = data.positive ?? (classes.length === 2 ? 1 - root.predictedClass : "");  // Of two, the rarer.
$("about").textContent = data.about;
$("constraints").textContent = data.constraints;
$("dialect").textContent = "SQL · " + data.dialect;
$("blends").hidden = !data.blends;
sortButtons[0].textContent = data.value;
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
$("class").onchange = () => { listLeaves(); showNode(selected); };
$("search").oninput = search;
$("search").onkeydown = event => { if (event.key === "Enter") stepThroughMatches(event.shiftKey ? -1 : 1); };
$("previous").onclick = () => stepThroughMatches(-1);
$("next").onclick = () => stepThroughMatches(1);
$("expand").onclick = () => openAll(true);
$("collapse").onclick = () => openAll(false);
$("copy").onclick = () => copy("SQL", $("sql").textContent);
$("copy-link").onclick = () => copy("Link", $("number").href);
let width = innerWidth;
window.onresize = () => {  // A phone's height also changes while the reader scrolls, and the lists must then stay put.
  for (const list of [tree, leaves]) innerWidth === width ? list.draw() : list.reveal();
  width = innerWidth;
};
window.onhashchange = selectLinked;
listLeaves();
selectLinked();
