"""Usage: echo.py PORT USER PASSWORD

Publishes on old/out whatever comes on old/in. It subscribes only once, so it depends on its session.
"""
import sys

import paho.mqtt.client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

port, user, password = sys.argv[1:]
connected_before = False


def on_connect(client, userdata, flags, reason, properties):
    global connected_before
    print("connected:", reason, flags, flush=True)
    if not connected_before:
        client.subscribe("old/in", qos=1)
    connected_before = True


client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, client_id="echo", protocol=mqtt.MQTTv5)
client.username_pw_set(user, password)
client.reconnect_delay_set(0.2, 0.2)
client.on_connect = on_connect
client.on_message = lambda client, userdata, message: client.publish("old/out", message.payload, qos=1)
session = Properties(PacketTypes.CONNECT)
session.SessionExpiryInterval = 3600
client.connect("127.0.0.1", int(port), clean_start=False, properties=session)
client.loop_forever()
