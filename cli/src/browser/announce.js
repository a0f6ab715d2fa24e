// Tells the transport of each tab's page loads and of downloads, by way of `mockingbird browser-host`.

let host;

// An open port also keeps this worker alive, so that an announcement does not wait for its start.
function connect() {
  host = chrome.runtime.connectNative("mockingbird");
  host.onDisconnect.addListener(() => (host = undefined));
}

function tell(message) {
  if (!host) connect();
  host.postMessage(message);
}

// The address that each tab is loading. A load that another cuts short reports its error late.
const loading = new Map();

function begin({ tabId, frameId, url }) {
  if (frameId !== 0 || !/^https?:/.test(url)) return;
  loading.set(tabId, url);
  tell({ event: "visit", id: `tab ${tabId}`, site: new URL(url).host });
}

function end(tabId) {
  if (loading.delete(tabId)) tell({ event: "end", id: `tab ${tabId}` });
}

const { onBeforeNavigate, onCompleted, onErrorOccurred } = chrome.webNavigation;
onBeforeNavigate.addListener(begin);
onCompleted.addListener(({ tabId, frameId }) => frameId === 0 && end(tabId));
onErrorOccurred.addListener(({ tabId, frameId, url, error }) => {
  const replaced = error === "net::ERR_ABORTED" && url !== loading.get(tabId);
  if (frameId === 0 && !replaced) end(tabId);
});
chrome.tabs.onRemoved.addListener(end);

function follow(id, state) {
  if (state) tell({ event: state === "in_progress" ? "download" : "end", id: `download ${id}` });
}

chrome.downloads.onCreated.addListener(({ id, state, url }) => /^https?:/.test(url) && follow(id, state));
chrome.downloads.onChanged.addListener(({ id, state }) => follow(id, state?.current));

// A listener for this event makes the browser start the worker at once.
chrome.runtime.onStartup.addListener(() => {});
connect();
