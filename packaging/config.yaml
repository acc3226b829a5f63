# The settings of the vtmq service. /usr/share/doc/vtmq/config.yaml lists every key with its default.
# 'systemctl reload vtmq' checks this file and puts its rules and logins in force. Listeners take a restart.

listeners:
  - url: mqtt://127.0.0.1:1883

# To let other machines in, listen on mqtt://0.0.0.0:1883 and require logins:
#   vtmq passwd /etc/vtmq/passwd admin
#   chown vtmq /etc/vtmq/passwd
# auth:
#   password_file: passwd
#   operators: [admin]

storage:
  dir: /var/lib/vtmq

rules: []
