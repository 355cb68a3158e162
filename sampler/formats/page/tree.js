// The boxes of the flame graph. A box finds its children only when it is wide enough to be drawn.

// A first run of library frames that would hide more of the graph than this leaves nothing to look at. It is folded only
// as far as it runs straight, and so are the runs that branch from it and would hide more than the second share.
const [HIDES_TOO_MUCH, BRANCH_HIDES_TOO_MUCH] = [0.8, 0.25];
const STRAIGHT = 0.8; // a run goes straight on into a callee that has this share of it

const rankOf = new Int32Array(functions.length);
[...functions.keys()]
  .sort((a, b) => (functions[a].name < functions[b].name ? -1 : functions[a].name > functions[b].name ? 1 : a - b))
  .forEach((id, rank) => (rankOf[id] = rank));

class Box {
  constructor(parent, id) {
    this.parent = parent;
    this.id = id; // the index of its function, or -1 for the root
    this.depth = parent ? parent.depth + 1 : 0;
    this.sum = emptySum();
    this.stacks = []; // the stacks that end in this box
    this.leaves = []; // in an inverted graph, the stack from which each of those was reached
    this.children = null; // this and the next three are set by Tree.childrenOf
    this.hidden = null; // the weight of each function that is folded into it, if any is
    this.isOpen = false; // whether it is in a run of library frames that was opened
    this.runs = 0; // the number of such runs that have begun, from the root to here
  }

  get step() {
    return (functions[this.id].digest ??= digestOf(functions[this.id].key));
  }

  get path() {
    const steps = [];
    for (let box = this; box.parent; box = box.parent) steps.push(box.step);
    return steps.reverse();
  }

  get digest() {
    return digestOf(String(this.path));
  }
}

class Tree {
  /** `opened` has the digests of the runs that are not to be folded, or is null if none is to be. */
  constructor(selection, inverted, opened) {
    Object.assign(this, { selection, inverted, opened });
    this.root = new Box(null, -1);
    this.root.sum = selection.whole;
    this.root.stacks = [0];
  }

  childrenOf(box) {
    if (box.children) return box.children;
    const continues = isLibrary(box.parent?.id);
    box.runs = (box.parent?.runs ?? 0) + (isLibrary(box.id) && !continues);
    const isClicked = () => this.opened.length > 0 && isLibrary(box.id) && this.opened.includes(box.digest);
    box.isOpen = !this.opened || (continues && box.parent.isOpen) || isClicked();
    const children = isLibrary(box.id) && !box.isOpen ? this.folded(box, continues) : this.next(box, box, new Map());
    const order = this.inverted ? (a, b) => b.sum.weight - a.sum.weight : (a, b) => rankOf[a.id] - rankOf[b.id];
    return (box.children = [...children.values()].sort(order));
  }

  /** The children of a box that takes in the library frames that follow it. */
  folded(box, isBranch) {
    const hidden = new Map();
    let children = this.next(box, box, new Map(), hidden);
    const shown = [...children.values()].reduce((sum, child) => sum + child.sum.weight, 0);
    if (box.runs === 1 && box.sum.weight - shown > (isBranch ? BRANCH_HIDES_TOO_MUCH : HIDES_TOO_MUCH) * this.root.sum.weight) {
      hidden.clear();
      children = new Map();
      const isStraight = (child) => isLibrary(child.id) && child.sum.weight > STRAIGHT * box.sum.weight;
      for (let trunk = box; trunk; trunk = [...children.values()].find(isStraight)) {
        if (children.delete(trunk.id)) hidden.set(trunk.id, trunk.sum.weight);
        this.next(box, trunk, children);
      }
    }
    if (hidden.size) box.hidden = hidden;
    return children;
  }

  /** Adds what follows `from` to the children of `parent`. With `hidden`, library frames go there and are passed. */
  next(parent, from, children, hidden) {
    const { self, total } = this.selection;
    const { callerOf, functionOf, firstCallee, nextSibling } = this.selection.stacks;
    const [stacks, leaves] = [[...from.stacks], [...from.leaves]];
    const reach = (stack, leaf) => {
      const id = functionOf[stack];
      if (hidden && functions[id].library) {
        hidden.set(id, (hidden.get(id) ?? 0) + (leaf ? self : total).weight[leaf || stack]);
        stacks.push(stack);
        leaves.push(leaf);
        return;
      }
      let child = children.get(id);
      if (!child) children.set(id, (child = new Box(parent, id)));
      child.stacks.push(stack);
      if (leaf) child.leaves.push(leaf);
      addTo(child.sum, leaf ? self : total, leaf || stack);
    };
    if (this.inverted && !from.parent) {
      for (let stack = 1; stack < stackCount; stack++) if (self.weight[stack] > 0) reach(stack, stack);
    }
    while (stacks.length) {
      const [at, leaf] = [stacks.pop(), leaves.pop()];
      if (this.inverted && callerOf[at]) reach(callerOf[at], leaf);
      for (let stack = this.inverted ? 0 : firstCallee[at]; stack; stack = nextSibling[stack]) {
        if (total.weight[stack] > 0) reach(stack, 0);
      }
    }
    return children;
  }

  /** The box at the end of the path, or the last one on the way that the selection has samples for. */
  follow(path) {
    let box = this.root;
    for (const step of path) {
      const child = this.childrenOf(box).find((each) => each.step === step);
      if (!child) break;
      box = child;
    }
    return box;
  }
}
