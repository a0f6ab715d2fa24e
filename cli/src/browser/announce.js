// Tells the transport of each tab's page loads, by way of `mockingbird browser-host`.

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
  tell({ tab: tabId, site: new URL(url).host });
}

function end(tabId) {
  if (loading.delete(tabId)) tell({ tab: tabId });
}

const { onBeforeNavigate, onCompleted, onErrorOccurred } = chrome.webNavigation;
onBeforeNavigate.addListener(begin);
onCompleted.addListener(({ tabId, frameId }) => frameId === 0 && end(tabId));
onErrorOccurred.addListener(({ tabId, frameId, url, error }) => {
  const replaced = error === "net::ERR_ABORTED" && url !== loading.get(tabId);
  if (frameId === 0 && !replaced) end(tabId);
});
chrome.tabs.onRemoved.addListener(end);
chrome.runtime.onStartup.addListener(() => {});
connect();
