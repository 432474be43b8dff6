"""What runs inside the processes of each contender. Only fedmerit_site imports fedmerit."""
