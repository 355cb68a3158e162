// The boxes of the flame graph. A box finds its children only when it is wide enough to be drawn.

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
    this.children = null; // until Tree.childrenOf has found them
  }

  get path() {
    const ids = [];
    for (let box = this; box.parent; box = box.parent) ids.push(box.id);
    return ids.reverse();
  }
}

class Tree {
  constructor(selection, inverted) {
    this.selection = selection;
    this.inverted = inverted;
    this.root = new Box(null, -1);
    this.root.sum = selection.whole;
    this.root.stacks = [0];
  }

  childrenOf(box) {
    if (box.children) return box.children;
    const { self, total } = this.selection;
    const { callerOf, functionOf, firstCallee, nextSibling } = this.selection.stacks;
    const children = new Map();
    const childFor = (stack) => {
      let child = children.get(functionOf[stack]);
      if (!child) children.set(functionOf[stack], (child = new Box(box, functionOf[stack])));
      child.stacks.push(stack);
      return child;
    };
    const climb = (stack, leaf) => {
      const child = childFor(stack);
      child.leaves.push(leaf);
      addTo(child.sum, self, leaf);
    };
    if (!this.inverted) {
      for (const caller of box.stacks) {
        for (let stack = firstCallee[caller]; stack; stack = nextSibling[stack]) {
          if (total.weight[stack] > 0) addTo(childFor(stack).sum, total, stack);
        }
      }
    } else if (box.parent) {
      box.stacks.forEach((stack, at) => callerOf[stack] && climb(callerOf[stack], box.leaves[at]));
    } else {
      for (let stack = 1; stack < stackCount; stack++) if (self.weight[stack] > 0) climb(stack, stack);
    }
    const order = this.inverted ? (a, b) => b.sum.weight - a.sum.weight : (a, b) => rankOf[a.id] - rankOf[b.id];
    return (box.children = [...children.values()].sort(order));
  }

  /** The box at the end of the path, or the last one on the way that the selection has samples for. */
  follow(path) {
    let box = this.root;
    for (const id of path) {
      const child = this.childrenOf(box).find((each) => each.id === id);
      if (!child) break;
      box = child;
    }
    return box;
  }
}
