data_folder: /var/lib/lab
# A disk that outlives a reinstall.
backup_repository: /mnt/backup/pi
