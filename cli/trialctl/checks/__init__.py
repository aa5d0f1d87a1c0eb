"""`trialctl check`: tries a study's cases on this machine, before anything is paid for."""
