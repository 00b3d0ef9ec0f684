CREATE TABLE public.ranktor_entities (
    name text NOT NULL,
    key bytea NOT NULL,
    version bigint NOT NULL,
    state bytea NOT NULL
);
INSERT INTO public.ranktor_entities VALUES ('counters', '\x', 2, '\x8201bf65746f74616c1903e963647565bf0001ffff');
INSERT INTO public.ranktor_entities VALUES ('counters', '\x61', 2, '\x8201bf65746f74616c1907d163647565bf0001ffff');
INSERT INTO public.ranktor_entities VALUES ('counters', '\x41', 2, '\x8201bf65746f74616c190bb963647565bf0001ffff');
INSERT INTO public.ranktor_entities VALUES ('counters', '\x6120', 2, '\x8201bf65746f74616c190fa163647565bf0001ffff');
INSERT INTO public.ranktor_entities VALUES ('counters', '\x27293b2044524f50205441424c452072616e6b746f725f656e7469746965733b202d2d', 2, '\x8201bf65746f74616c19138963647565bf0001ffff');
INSERT INTO public.ranktor_entities VALUES ('counters', '\x610062', 2, '\x8201bf65746f74616c19177163647565bf0001ffff');
INSERT INTO public.ranktor_entities VALUES ('counters', '\x7b22c3bc222c5ce8aa9e7d', 2, '\x8201bf65746f74616c191b5963647565bf0001ffff');
ALTER TABLE ONLY public.ranktor_entities
    ADD CONSTRAINT ranktor_entities_pkey PRIMARY KEY (name, key);
