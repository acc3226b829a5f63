// Prints, in base64, a birth and a data message of every type, as Eclipse Tahu's library encodes them.
// It widens a negative Int8 or Int16 to 32 bits, and sends a UInt32 in the field for 64.
const { encodePayload } = require("sparkplug-payload").get("spBv1.0");
const Long = require("long");

const metrics = [
  ["int8", "Int8", -128],
  ["int16", "Int16", -32768],
  ["int32", "Int32", -2147483648],
  ["int64", "Int64", Long.fromString("-9223372036854775807")],
  ["uint8", "UInt8", 255],
  ["uint16", "UInt16", 65535],
  ["uint32", "UInt32", 4294967295],
  ["uint64", "UInt64", Long.fromString("18446744073709551615", true)],
  ["float", "Float", -21.7],
  ["double", "Double", 0.1 + 0.2],
  ["nan", "Float", NaN],
  ["null", "Int32", null],
  ["Inputs/boolean", "Boolean", false],
  ["string", "String", "21 °C"],
  ["text", "Text", "a\nb"],
  ["uuid", "UUID", "0b6f6f5e-3c1d-4e0a-9a51-7d2f4c8e1a90"],
  ["datetime", "DateTime", 1700000000123],
  ["bytes", "Bytes", Buffer.from([0, 255])],
  ["file", "File", Buffer.from("hi")],
  ["dataset", "DataSet", { numOfColumns: 2, columns: ["step", "name"], types: ["Int8", "String"], rows: [[-1, "mix"], [2, "heat"]] }],
  ["template", "Template", { templateRef: "Motor", isDefinition: false, metrics: [{ name: "rpm", type: "Int16", value: -900 }] }],
];

const birth = metrics.map(([name, type, value], alias) => ({ name, alias, type, value, properties: { engUnit: { type: "String", value: "V" } } }));
const data = metrics.map(([, type, value], alias) => ({ alias, type, value, timestamp: 1700000000500 }));
[birth, data].forEach((metrics, seq) => {
  console.log(Buffer.from(encodePayload({ timestamp: 1700000001000, seq, metrics })).toString("base64"));
});
