// Usage: node echo.js URL USER PASSWORD
//
// Publishes on old/out whatever comes on old/in. It subscribes only once, so it depends on its session.
const mqtt = require("mqtt");

const [url, username, password] = process.argv.slice(2);
const client = mqtt.connect(url, { clientId: "echo", username, password, clean: false, resubscribe: false, reconnectPeriod: 200 });
client.once("connect", () => client.subscribe("old/in", { qos: 1 }));
client.on("connect", (connack) => console.log("connected:", connack.sessionPresent));
client.on("error", (error) => console.log("error:", error.message));
client.on("message", (topic, payload) => client.publish("old/out", payload, { qos: 1 }));
