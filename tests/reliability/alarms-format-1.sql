CREATE TABLE assets (name TEXT PRIMARY KEY, record BLOB, crc INTEGER);
CREATE TABLE outbox (id INTEGER PRIMARY KEY, topic TEXT, payload BLOB, crc INTEGER);
CREATE TABLE subscriptions (filter TEXT PRIMARY KEY, crc INTEGER);
INSERT INTO assets VALUES ('a', CAST('{"seq":7,"announced":2,"alarms":{"process":{"causes":{"process":{"message":"Look at Δp.","sensors":["Δp"],"details":{"share":0.5}}},"since":1700000000.0,"unacknowledged":true,"suppressed":false,"shelved_until":null,"shelved_for":0.0}},"judged":1700000000.0}' AS BLOB), 2573430403);
INSERT INTO outbox VALUES (1, 'plantwatch/a/events', CAST('{"seq":7}' AS BLOB), 1572903904);
INSERT INTO subscriptions VALUES ('plant/#', 2451216170);
PRAGMA user_version = 1;
