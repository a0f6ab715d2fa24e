// The proxy settings of Tor Browser's 000-tor-browser.js, and its isolation of first parties.
user_pref("network.proxy.type", 1);
user_pref("network.proxy.socks", "127.0.0.1");
user_pref("network.proxy.socks_port", 9150);
user_pref("network.proxy.socks_remote_dns", true);
user_pref("network.proxy.no_proxies_on", "");
user_pref("network.proxy.allow_hijacking_localhost", true);
user_pref("network.dns.disabled", true);
user_pref("network.http.connection-retry-timeout", 0);
user_pref("network.http.max-persistent-connections-per-proxy", 256);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.manage-offline-status", false);
user_pref("media.peerconnection.enabled", false);
user_pref("privacy.firstparty.isolate", true);
