"""Each selection of transcripts becomes a setting of its own, so that a link to one never expires."""

from sqlalchemy import Connection


def migrate(connection: Connection) -> None:
    connection.exec_driver_sql(
        "INSERT INTO settings (project, key, value) SELECT '', 'selection ' || one.key, one.value "
        "FROM settings, json_each(settings.value) AS one WHERE project = '' AND settings.key = 'selections'"
    )
    connection.exec_driver_sql("DELETE FROM settings WHERE project = '' AND key = 'selections'")
