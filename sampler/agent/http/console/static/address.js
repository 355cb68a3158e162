// The view that the agent has answered with, and the addresses of other views.

const PATIENCE = 15; // seconds; an agent that hangs must not go on looking healthy

const shown = data.surround;
const part = (name) => byId(`console-${name}`);
const isServed = location.protocol !== "file:";

// The document's own address may hold the token as a password. fetch refuses that, and a copied link must not have it.
const base = isServed ? new URL(".", location.origin + location.pathname.replace(/\/threads\/+$/, "/")).href : "";

function queryOf(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}`.replaceAll("%3A", ":") : "";
}

/** The part of the page's state that makes sense elsewhere. Its `time` counts from the start of this one profile. */
function fragmentFor(parameters) {
  const isAlike = parameters.type && parameters.type === shown.type;
  const kept = location.hash.slice(1).split("&").filter((each) => (isAlike ? each && !each.startsWith("time=") : each.startsWith("theme=")));
  return kept.length ? `#${kept.join("&")}` : "";
}

const addressOf = (parameters, path = "") => base + path + queryOf(parameters) + fragmentFor(parameters);

function go(parameters) {
  part("progress").textContent = "Reading that range…";
  location.assign(addressOf(parameters));
}

/** The page's state may change at any time, so the address is made again just before it is used. */
function linkTo(text, parameters, properties = {}) {
  const made = element("a", { href: addressOf(parameters), ...properties }, text);
  made.onpointerdown = made.onfocus = () => (made.href = addressOf(parameters));
  return made;
}

const only = (wanted) => Object.fromEntries(Object.entries(shown.link ?? {}).filter(([key]) => wanted(key)));
const laterSide = only((key) => !key.startsWith("before_"));

/** Replaces what was asked for, such as the last hour, with what was found. */
function pinAddress() {
  if (!shown.link || !isServed) return;
  const here = /\/threads\/+$/.test(location.pathname) ? "../" : "./";
  history.replaceState(history.state, "", here + queryOf(shown.link) + location.hash);
}

/** Gives null if the agent is busy, and throws if it does not answer. */
async function ask(path, parameters = {}) {
  const response = await fetch(base + path + queryOf(parameters), { signal: AbortSignal.timeout(1000 * PATIENCE) });
  if (response.status === 429) return null;
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

/** A preference of this tab. It is not in the address, as it does not change what a view holds. */
function preference(name, value) {
  try {
    if (value !== undefined) sessionStorage.setItem(`console-${name}`, value);
    return sessionStorage.getItem(`console-${name}`);
  } catch {
    return value; // the browser allows no storage
  }
}
