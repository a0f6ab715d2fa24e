// What every site's page does. The server logs its first beacon, which is how a test learns of
// the load without a hook in the browser. The URL's fragment names the visit.
let failed = 0;
addEventListener("error", () => failed++, true);

function addScript(src) {
    document.head.append(Object.assign(document.createElement("script"), { src }));
}

function showAdvert(adverts) {
    new Image().src = adverts[Math.floor(Math.random() * adverts.length)];
}

addEventListener("load", () => {
    const seconds = performance.now() / 1000;
    const protocol = performance.getEntriesByType("navigation")[0].nextHopProtocol;
    const report = new URLSearchParams({ visit: location.hash.slice(1), seconds, failed, protocol });
    navigator.sendBeacon(`https://stats.example/report?${report}`);
    setInterval(() => navigator.sendBeacon("https://stats.example/beacon", "x".repeat(600)), BEACON_SECONDS * 1000);
    window.socket = new WebSocket("wss://push.example/socket");
    // The reader, who brings the lazy images into reach.
    setInterval(() => scrollBy(0, 800), 4000);
});
